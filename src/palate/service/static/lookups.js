// The address holds what is being looked up, so that a link, a reload and Back all work.

import { attempt, call, explain, onlyLatest, send } from "./calls.js";
import { $, counted, el, idBeside, itemLink, moment, number, percent, table } from "./common.js";

const asked = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const ask = changes => `#${new URLSearchParams(Object.entries({ ...asked(), ...changes }).filter(([, value]) => value))}`;
const get = (route, query) => call(`v1/${route}?${new URLSearchParams(query)}`, { seconds: 60 });

function link(row) {
  const own = itemLink(row);
  own.firstChild.href = ask({ item: row.item, words: "", matches: "" });
  return own;
}

const scored = (rows, empty) => table(["Item", "Score"], rows.map(row => [link(row), number(row.score, 2)]), empty);

function attributes(found) {
  const rows = Object.entries(found.attributes).map(([name, value]) => [name, [value].flat().join(", ").slice(0, 300)]);
  return rows.length ? el("div", { className: "attributes" }, table(["Attribute", "Value"], rows)) : "";
}

// `name` is that of the page's number in the address.
function paged(listed, { total, pages }, name, back, on) {
  const page = +(asked()[name] ?? 1), turn = (text, to) => to >= 1 && to <= pages ? el("a", { className: "button", href: ask({ [name]: to }) }, text) : "";
  return [
    pages > 1 ? el("p", {}, `Page ${page} of ${pages}, of ${number(total)} in all`) : "", el("div", { className: "scroll" }, listed),
    el("div", { className: "choices" }, turn(back, page - 1), turn(on, page + 1)),
  ];
}

function what({ kind, count, rating, value, placement }) {
  const name = count < 0 && kind === "purchase" ? "return" : count < 0 ? `${kind} taken back` : kind;
  const amount = count !== null && count !== 1 ? `× ${Math.abs(count).toLocaleString("en")}` : null;
  return [name, amount, rating, value === null ? null : `worth ${number(value, 2)}`, placement && `in ${placement}`].filter(part => part !== null).join(" ");
}

function timeline(found) {
  const listed = table(["Item", "Event", "When"], found.events.map(row => [link(row), what(row), moment(row.time)]), "Nothing yet.");
  return [el("h3", {}, "Events and skips, newest first"), ...paged(listed, found, "page", "Newer", "Older")];
}

const erase = id => attempt(async () => {
  const consequence = "All that the store holds of them, under each of their ids, is deleted. This cannot be undone.";
  if (await send("POST", "v1/erase", { user: id }, { question: `Erase ${id}?`, consequence, action: "Erase" })) look("user");
});

async function user({ user: id, page = 1 }) {
  if (!id) return [];
  const [found, events] = await Promise.all([get("user", { user: id }), get("user/events", { user: id, page })]);
  const summary = [counted(found.events, "event"), counted(found.answered, "answered list"), ...found.ids.filter(own => own !== id).map(own => `also ${own}`)];
  return [
    el("h3", { className: "name" }, id),
    el("p", {}, found.known ? summary.join(", ") : "The store knows nothing of this user. They would get a newcomer’s list."),
    attributes(found), el("h3", {}, "Current list"), scored(found.items, "No item may be shown to them."), ...timeline(events),
    found.known ? el("button", { className: "danger", onclick: erase(id) }, "Erase this user") : "",
  ];
}

async function item({ item: id, words, matches = 1 }) {
  if (words) {
    const matching = await get("items/find", { words, page: matches }), { items } = matching;
    if (matching.total !== 1 && items[0]?.item !== words) {
      const listed = table(["Item", "Users"], items.map(row => [link(row), number(row.users)]), `No item’s id or title holds “${words}”.`);
      return paged(listed, matching, "matches", "Back", "More");
    }
    id = items[0].item;
  }
  if (!id) return [];
  const found = await get("item", { item: id }), name = el("h3", { className: "name" }, found.label ?? id, " ", idBeside({ item: id, label: found.label }));
  if (!found.known) return [name, el("p", {}, "The store has no such item.")];
  const counts = [found.users, found.clicks, found.skips, found.other_events].map(n => number(n));
  return [
    name, el("p", {}, found.available ? "Available" : "Hidden or sold out, so it is in no list"),
    table(["Users", "Clicks", "Skips", "Events", "Click rate"], [[...counts, percent(found.clicks / (found.clicks + found.skips))]]),
    attributes(found), el("h3", {}, "Similar items"), scored(found.similar, "There is no other item."),
  ];
}

const SIDES = {
  user: { describe: user, latest: onlyLatest(), uses: ["user", "page"], typed: words => ({ user: words, page: "" }) },
  item: { describe: item, latest: onlyLatest(), uses: ["item", "words", "matches"], typed: words => ({ words, item: "", matches: "" }) },
};

function look(side) {
  const show = parts => $(side).replaceChildren(...parts);
  show([el("p", {}, SIDES[side].uses.some(name => asked()[name]) ? "Looking…" : "")]);
  SIDES[side].latest(() => SIDES[side].describe(asked()), show, error => show([el("p", { className: "error" }, explain(error))]));
}

let shown = {};
function follow() {
  const now = asked(), changed = Object.keys(SIDES).filter(side => SIDES[side].uses.some(name => now[name] !== shown[name]));
  shown = now;
  changed.forEach(look);
  if (changed.length === 1) $(`${changed[0]}-form`).scrollIntoView({ block: "nearest" });
}

for (const [side, { typed }] of Object.entries(SIDES)) {
  $(`${side}-form`).onsubmit = event => {
    event.preventDefault();
    const hash = ask(typed(event.target.elements.words.value.trim()));
    if (hash === location.hash) look(side);
    else location.hash = hash;
  };
}
addEventListener("hashchange", follow);
follow();
