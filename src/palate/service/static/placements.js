import { attempt, onlyLatest, poll, send } from "./calls.js";
import { $, el, itemLink, number, percent, table, update } from "./common.js";
import { fill, read, rows } from "./forms.js";

const DATES = { from: { label: "From", placeholder: "2030-01-01" }, until: { label: "Until", placeholder: "2030-01-31" } };
const WHOLE = { type: "number", min: 1, required: "" };
const pins = rows($("pins"), "a pin", { position: { label: "Position", ...WHOLE }, item: { label: "Item", required: "" }, ...DATES });
const boosts = rows($("boosts"), "a boost", {
  where: { label: "Items where", "data-json": "", placeholder: '{"brand": "acme"}', required: "" },
  by: { label: "Times", type: "number", min: 0, step: "any", required: "" }, ...DATES,
});
const caps = rows($("cap"), "a cap", { attribute: { label: "Attribute", required: "" }, most: { label: "Most items with one value", ...WHOLE } });
const latest = onlyLatest();
let version;  // of the placement in the editor, when it was opened

function edit(placement) {
  version = placement.version ?? 0;
  $("editor").hidden = false;
  $("editing").textContent = placement.name ?? "A new placement";
  $("delete").hidden = !placement.name;
  $("settings").elements.name.readOnly = !!placement.name;
  fill($("settings"), placement);
  pins.fill(Object.entries(placement.pins ?? {}).map(([position, pin]) => ({ position, ...pin })));
  boosts.fill(placement.boosts ?? []);
  caps.fill(Object.entries(placement.cap ?? {}).map(([attribute, most]) => ({ attribute, most })));
  const weights = Object.entries(placement.blend ?? {}).map(([name, weight]) => [name, number(weight, 2)]);
  $("blend").replaceChildren(...weights.length ? [el("h3", {}, "Its weights, which it learns from clicks"), table(["Signal", "Weight"], weights)] : []);
  $("preview").replaceChildren();
  $("editor").scrollIntoView({ block: "nearest" });
}

function settings() {
  const parts = {
    pins: Object.fromEntries(pins.read().map(({ position, ...pin }) => [position, pin])), boosts: boosts.read(),
    cap: Object.fromEntries(caps.read().map(({ attribute, most }) => [attribute, most])),
  };
  return { ...read($("settings")), ...Object.fromEntries(Object.entries(parts).filter(([, own]) => Object.keys(own).length)) };
}

function show({ placements }) {
  update($("placements"), table(["Placement", "Click rate", "Revenue", "Purchases", "Answered lists", "Ranks as"], placements.map(own => [
    el("button", { className: "link", onclick: () => edit(own) }, own.name), percent(own.totals.clicked / own.totals.answered),
    number(own.totals.revenue, 2), number(own.totals.purchases), number(own.totals.answered), own.source,
  ])));
}

const refresh = poll(() => "v1/placements", show);

async function change(...request) {
  if (!await send(...request)) return;
  $("editor").hidden = true;
  await refresh();
}

$("new").onclick = () => edit({ source: "home" });
$("settings").onsubmit = attempt(() => {
  const given = settings(), consequence = "Its next list follows these settings, for every user.";
  return change("PUT", "v1/placement", { ...given, version }, { question: `Save ${given.name}?`, consequence, action: "Save" });
});
$("delete").onclick = attempt(() => {
  const name = $("settings").elements.name.value, consequence = "Requests that name it will be refused. A built-in placement gets its first settings again.";
  return change("POST", "v1/placement/delete", { name, version }, { question: `Delete ${name}?`, consequence, action: "Delete" });
});
$("trial").onsubmit = attempt(() => {
  const given = { name: "preview", ...settings() }, { user, items = "" } = read($("trial")), ids = items.split(",").map(id => id.trim()).filter(Boolean);
  const about = given.source === "search" ? { candidates: ids } : ids.length ? { context: { item: ids } } : {};
  const list = found => found && $("preview").replaceChildren(table(["Item", "Why"], found.items.map(row => [itemLink(row), row.reason]), "No item is eligible."));
  $("preview").replaceChildren();
  return latest(() => send("POST", "v1/placement/preview", { ...given, user, ...about }), list, error => { throw error; });
});
