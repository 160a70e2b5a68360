import { $, call, counted, el, explain, number, percent, table } from "./common.js";

export function itemLink({ item, label }) {
  const onclick = () => {
    $("item-form").elements.id.value = item;
    $("item-form").requestSubmit();
    $("item-form").scrollIntoView({ block: "center" });
  };
  return el("span", {}, el("button", { className: "link", onclick }, label || item), " ", el("small", {}, label ? item : ""));
}

const scored = (rows, empty) => table(["Item", "Score"], rows.map(row => [itemLink(row), number(row.score, 2)]), empty);

function attributes(found) {
  const rows = Object.entries(found.attributes).map(([name, value]) => [name, [value].flat().join(", ").slice(0, 300)]);
  return rows.length ? table(["Attribute", "Value"], rows) : "";
}

function user(found) {
  const outcome = row => row.rating !== null ? `rated ${row.rating}` : row.disliked ? "disliked" : row.skipped ? "skipped" : "chose";
  const summary = `${counted(found.events, "event")}, ${counted(found.answered, "answered list")}`;
  const history = table(["Item", "Outcome"], found.history.map(row => [itemLink(row), outcome(row)]), "Nothing yet.");
  return [
    el("p", {}, found.known ? summary : "The store knows nothing of this user. They would get a newcomer’s list."),
    attributes(found),
    el("h3", {}, "Current list"), scored(found.items, "No item may be shown to them."),
    el("h3", {}, "History, newest first"), el("div", { className: "scroll" }, history),
  ];
}

function item(found) {
  if (!found.known) return [el("p", {}, "The store has no such item.")];
  const counts = [found.users, found.clicks, found.skips, found.other_events].map(n => number(n));
  return [
    el("p", {}, found.available ? "Available" : "Hidden or sold out, so it is in no list"),
    table(["Users", "Clicks", "Skips", "Other events", "Click rate"], [[...counts, percent(found.clicks / (found.clicks + found.skips))]]),
    attributes(found),
    el("h3", {}, "Neighbours"), scored(found.similar, "There is no other item."),
  ];
}

for (const [side, describe] of Object.entries({ user, item })) {
  $(`${side}-form`).onsubmit = async event => {
    event.preventDefault();
    const query = new URLSearchParams({ [side]: event.target.elements.id.value });
    $(side).replaceChildren(...await call(`v1/${side}?${query}`).then(describe, error => [el("p", {}, explain(error))]));
  };
}
