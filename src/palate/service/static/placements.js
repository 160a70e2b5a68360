import { attempt, call, onlyLatest, poll, send } from "./calls.js";
import { $, el, itemLink, number, percent, table, update } from "./common.js";
import { fill, read, rows } from "./forms.js";
import { filterField, findItems } from "./rules.js";

const DATES = { from: { label: "First day (UTC)", type: "date" }, until: { label: "Last day (UTC)", type: "date", "data-ends": "" } };
const WHOLE = { type: "number", min: 1, required: "" };
const latest = onlyLatest();
let attributes = {}, filter, version;  // the last two are of the placement in the editor, as it was opened

const pins = rows($("pins"), "a pin", {
  position: { label: "Position", ...WHOLE }, item: { label: "Item", required: "", placeholder: "Words of its title", autocomplete: "off" }, ...DATES,
}, row => findItems(row.querySelector("[name=item]")));
const boosts = rows($("boosts"), "a boost", { by: { label: "Multiply chance by", type: "number", min: 0, step: "any", required: "" }, ...DATES }, (row, boost) => {
  const where = filterField(attributes, boost.where);
  row.prepend(where);
  return () => ({ where: where.read() });
});
const caps = rows($("cap"), "a cap", { attribute: { label: "Attribute", required: "", list: "attributes" }, most: { label: "Most per value", ...WHOLE } });
findItems($("trial").elements.missing);

// The placement is read anew, because the table may be older than someone else's change. Without a name, it is a new one.
const edit = name => attempt(async () => {
  const [catalogue, { placements }] = await Promise.all([call("v1/attributes"), call("v1/placements")]);
  const placement = name ? placements.find(saved => saved.name === name) : { source: "home" };
  if (!placement) throw new Error(`${name} was deleted by someone else.`);
  attributes = catalogue.attributes;
  version = placement.version ?? 0;
  $("attributes").replaceChildren(...Object.keys(attributes).map(value => el("option", { value })));
  $("editor").hidden = false;
  $("editing").textContent = placement.name ?? "A new placement";
  $("delete").hidden = !placement.name;
  $("settings").elements.name.readOnly = !!placement.name;
  delete $("settings").dataset.error;
  fill($("settings"), placement);
  $("where").replaceChildren(filter = filterField(attributes, placement.where ?? {}));
  pins.fill(Object.entries(placement.pins ?? {}).flatMap(([position, own]) => [own].flat().map(pin => ({ position, ...pin }))));
  boosts.fill(placement.boosts ?? []);
  caps.fill(Object.entries(placement.cap ?? {}).map(([attribute, most]) => ({ attribute, most })));
  const weights = Object.entries(placement.blend ?? {}).map(([name, weight]) => [name, number(weight, 2)]);
  $("blend").replaceChildren(...weights.length ? [el("h3", {}, "Its weights, which it learns from clicks"), table(["Signal", "Weight"], weights)] : []);
  $("preview").replaceChildren();
  $("editor").scrollIntoView({ block: "nearest" });
});

function settings() {
  const byPosition = {};
  for (const { position, ...pin } of pins.read()) (byPosition[position] ??= []).push(pin);
  const parts = {
    where: filter.read(), pins: byPosition, boosts: boosts.read(),
    cap: Object.fromEntries(caps.read().map(({ attribute, most }) => [attribute, most])),
  };
  return { ...read($("settings")), ...Object.fromEntries(Object.entries(parts).filter(([, own]) => Object.keys(own).length)) };
}

function show({ placements }, seen) {
  const lately = name => seen.placements.find(own => own.name === name) ?? { lists: 0, clicked: 0, purchases: 0, revenue: 0 };
  update($("placements"), table(["Placement", "Click rate", "Revenue", "Purchases", "Lists", "Revenue ever", "Ranks as"], placements.map(own => {
    const { lists, clicked, purchases, revenue } = lately(own.name);
    return [
      el("button", { className: "link", onclick: edit(own.name) }, own.name), percent(clicked / lists),
      number(revenue, 2), number(purchases), number(lists), number(own.totals.revenue, 2), own.source,
    ];
  })));
  if (seen.counted < 1) return `Reading the log: ${percent(seen.counted)} counted so far.`;
}

const refresh = poll(() => ["v1/placements", "v1/activity?window=30d"], show);

async function change(...request) {
  if (!await send(...request)) return;
  $("editor").hidden = true;
  await refresh();
}

function preview(found) {
  if (!found) return;
  const picture = ({ image }) => image ? el("img", { src: image, alt: "", className: "picture", referrerPolicy: "no-referrer", loading: "lazy" }) : "";
  const listed = found.items.map(row => [el("span", {}, picture(row), itemLink(row)), row.reason]);
  const missing = found.missing.map(row => el("p", { className: "missing" }, itemLink(row), ` is missing: ${row.why}.`));
  $("preview").replaceChildren(...missing, table(["Item", "Why"], listed, "No item is eligible."));
}

$("new").onclick = edit();
$("settings").onsubmit = attempt(() => {
  const given = settings(), consequence = "Its next list follows these settings, for every user. The History page can undo that.";
  return change("PUT", "v1/placement", { ...given, version }, { question: `Save ${given.name}?`, consequence, action: "Save" });
});
$("delete").onclick = attempt(() => {
  const name = $("settings").elements.name.value, consequence = "Requests that name it will be refused. A built-in placement gets its first settings again.";
  return change("POST", "v1/placement/delete", { name, version }, { question: `Delete ${name}?`, consequence, action: "Delete" });
});
$("trial").onsubmit = attempt(() => {
  // A preview needs no name, but each row must be complete.
  if (![...$("settings").querySelectorAll(".row input, .rule input")].every(field => field.reportValidity())) return;
  const given = { name: "preview", ...settings() }, { user, missing, query, viewed } = read($("trial"));
  const request = { ...given, user, missing, query, ...viewed && { context: { item: viewed } } };
  $("preview").replaceChildren();
  return latest(() => send("POST", "v1/placement/preview", request), preview, error => { throw error; });
});
findItems($("trial").elements.viewed);
