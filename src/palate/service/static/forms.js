// Forms as plain objects. An empty field is left out, and one marked `data-json` holds JSON.

import { el } from "./common.js";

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
    field.value = "json" in field.dataset && value !== "" ? JSON.stringify(value) : value;
  }
}

// A list of rows that the operator can add to. `columns` has each field's label and attributes, by its name.
export function rows(parent, noun, columns) {
  const list = el("div", {});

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
  }

  parent.append(list, el("button", { type: "button", className: "link", onclick: () => add({}) }, `Add ${noun}`));
  return {
    read: () => [...list.children].map(read),
    fill(values) {
      list.replaceChildren();
      values.forEach(add);
    },
  };
}
