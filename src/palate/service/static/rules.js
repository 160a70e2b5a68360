// The fields of a placement's editor that the catalogue helps to fill: a filter, and an item found by its title.

import { call, explain, onlyLatest } from "./calls.js";
import { counted, el } from "./common.js";

const COMPARISONS = { eq: "is", ne: "is not", in: "is one of", not_in: "is none of", lt: "is below", lte: "is at most", gt: "is above", gte: "is at least" };
const isList = comparison => comparison === "in" || comparison === "not_in";
const option = (value, text = value) => el("option", { value }, text);
let lists = 0;

export function suggestions(input) {
  const list = el("datalist", { id: `suggestions-${++lists}` });
  input.setAttribute("list", list.id);
  return list;
}

// Rules that must all hold. `attributes` has each one's commonest values. What no row can show, such as an `$or`, is kept as it is.
export function filterField(attributes, where = {}) {
  const list = el("div", {}), count = el("small", { className: "matches", role: "status" }), latest = onlyLatest();
  const isRule = ([name, tests]) => name !== "$or" && !Object.values(tests).flat().some(value => typeof value === "string" && value.includes("|"));
  const kept = Object.fromEntries(Object.entries(where).filter(entry => !isRule(entry))), rules = new Map();

  function read() {
    const found = { ...kept };
    for (const [name, comparison, value] of [...rules.values()].map(rule => rule())) {
      if (comparison in (found[name] ?? {})) throw new Error(`Two rules say “${name} ${COMPARISONS[comparison]}”. Use “is one of” or “is none of”.`);
      found[name] = { ...found[name], [comparison]: value };
    }
    return found;
  }

  const recount = () => latest(async () => call(`v1/items/count?${new URLSearchParams({ where: JSON.stringify(read()) })}`),
    ({ matching, available }) => count.textContent = `${counted(matching, "item")} of ${available.toLocaleString("en")} on offer`,
    error => count.textContent = explain(error));

  function add(name = Object.keys(attributes)[0], comparison = "eq", given = "") {
    const attribute = el("select", { className: "attribute", value: name }, ...Object.keys({ ...attributes, [name]: [] }).map(own => option(own)));
    const test = el("select", { className: "comparison" }, ...Object.entries(COMPARISONS).map(pair => option(...pair)));
    const text = [given].flat().join(" | "), value = el("input", { className: "value", required: true, value: text }), offered = suggestions(value);
    const offer = () => {
      offered.replaceChildren(...(attributes[attribute.value] ?? []).map(own => option(own)));
      value.placeholder = isList(test.value) ? "one | another" : "";
    };
    const typed = () => isList(test.value) ? value.value.split("|").map(own => own.trim()) : value.value.trim();
    const remove = el("button", { type: "button", className: "link", onclick: () => { row.remove(); rules.delete(row); recount(); } }, "Remove");
    const row = el("div", { className: "rule fields" },
      el("label", {}, "Attribute", attribute), el("label", {}, "Comparison", test), el("label", {}, "Value", value, offered), remove);
    [attribute.value, test.value] = [name, comparison];
    row.addEventListener("input", () => { offer(); recount(); });
    rules.set(row, () => [attribute.value, test.value, value.value === text && isList(test.value) === isList(comparison) ? given : typed()]);
    list.append(row);
    offer();
  }

  for (const [name, tests] of Object.entries(where).filter(isRule)) for (const test of Object.entries(tests)) add(name, ...test);
  recount();
  const note = Object.keys(kept).length ? [el("p", {}, `And, as was set through the API: ${JSON.stringify(kept)}`)] : [];
  const more = el("button", { type: "button", className: "link", onclick: () => add() }, "Add a rule");
  return Object.assign(el("div", { className: "filter" }, list, ...note, more, " ", count), { read });
}

// The field holds an id. It offers the items whose title has the typed words, and then says which one it holds.
export function findItems(input) {
  const offered = suggestions(input), title = el("small", {}), latest = onlyLatest();
  function find() {
    const words = input.value.trim();
    if (!words) return;
    latest(() => call(`v1/items/find?${new URLSearchParams({ words })}`), ({ items }) => {
      const exact = items.find(row => row.item === words);
      offered.replaceChildren(...items.map(row => option(row.item, row.label ?? row.item)));
      title.textContent = exact ? exact.label ?? "" : items.length ? "Choose one from the list" : "The store has no such item";
    }, error => title.textContent = explain(error));
  }
  input.after(offered, title);
  input.addEventListener("input", find);
  find();
}
