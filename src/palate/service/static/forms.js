// Forms as plain objects. An empty field is left out, and one marked `data-json` holds JSON.

import { el } from "./common.js";

const DAY = 86_400_000;

// Times are in UTC. A field that `data-ends` something shows its last day, and a time other than midnight shows in full.
function fillDate(field, text) {
  const time = new Date(text), isDay = time % DAY === 0;
  Object.assign(field, isDay ? { type: "date" } : { type: "datetime-local", step: "any" });
  field.value = new Date(time - (isDay && "ends" in field.dataset ? DAY : 0)).toISOString().slice(0, isDay ? 10 : -1);
}

function valueOf(field) {
  if (field.type === "number") return field.valueAsNumber;
  if (!("json" in field.dataset)) return field.value.trim();
  try {
    return JSON.parse(field.value);
  } catch {
    throw new Error(`${field.value} is not JSON. Write it like ${field.placeholder}.`);
  }
}

const fieldsOf = part => [...part.querySelectorAll("[name]")].filter(field => field.closest(".row, form") === part);

export const read = part => Object.fromEntries(fieldsOf(part).filter(field => field.value.trim()).map(field => [field.name, valueOf(field)]));

export function fill(part, values) {
  for (const field of fieldsOf(part)) {
    const value = values[field.name] ?? "";
    if (field.type === "date" && value) fillDate(field, value);
    else field.value = "json" in field.dataset && value !== "" ? JSON.stringify(value) : value;
  }
}

// A list of rows that the operator can add to. `columns` has each field's label and attributes, by its name.
// `extend` may add to a new row, and may return a function that reads what it added.
export function rows(parent, noun, columns, extend = () => {}) {
  const list = el("div", {}), readers = new WeakMap();

  function add(values) {
    const fields = Object.entries(columns).map(([name, { label, ...attributes }]) => {
      const input = el("input", { name });
      for (const [key, value] of Object.entries(attributes)) input.setAttribute(key, value);
      return el("label", {}, label, input);
    });
    const remove = el("button", { type: "button", className: "link", onclick: () => row.remove() }, "Remove");
    const row = el("div", { className: "row fields" }, ...fields, remove);
    fill(row, values);
    list.append(row);
    readers.set(row, extend(row, values));
  }

  parent.append(list, el("button", { type: "button", className: "link", onclick: () => add({}) }, `Add ${noun}`));
  return {
    read: () => [...list.children].map(row => ({ ...readers.get(row)?.(), ...read(row) })),
    fill(values) {
      list.replaceChildren();
      values.forEach(add);
    },
  };
}
