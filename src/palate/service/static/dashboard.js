import { base, poll } from "./calls.js";
import { $, counted, el, itemLink, moment, number, onChoice, percent, table, update } from "./common.js";
import { draw } from "./draw.js";

const PERIODS = { "15m": "15 seconds", "24h": "half hour", "30d": "day (UTC)" };
const SIGNALS = {
  trending: "What is popular now", follows: "What follows their last items", repeat: "What they chose before",
  taste: "Their long-term taste", similar: "Items like their last ones", sequence: "The sequence model",
  age: "How new an item is", context: "What is popular in their context", kind: "What they viewed or saved", likeness: "Attributes like those of their last items",
};
const LIFTS = { clicks: "Lift in click rate", conversions: "Lift in conversion", revenue: "Lift in revenue" };
const STALE_HOURS = 24;
let period = "15m";

const sum = values => values.reduce((a, b) => a + b, 0);

function charts(seen) {
  const x = seen.times.map(seconds => period === "30d" ? new Date(1e3 * seconds).toISOString() : new Date(1e3 * seconds));
  const half = 500 * (seen.times[1] - seen.times[0]), moved = (time, by) => new Date(+new Date(time) + by);
  const time = { type: "date", range: [moved(x[0], -half), moved(x.at(-1), half)], tickformat: period === "30d" ? "%e %b" : "%H:%M" };
  const bars = (name, counts) => ({ type: "bar", name, x, y: counts.map(n => n || null) });
  const rates = seen.lists.map((lists, at) => lists ? seen.clicked[at] / lists : null);
  const share = { tickformat: "~%", hoverformat: ".1%" }, places = seen.positions;
  $("traffic-unit").textContent = `Lists shown and outside events, each ${PERIODS[period]}`;
  draw("traffic", [bars("Lists", seen.lists), bars("Events", seen.events)], time, {});
  draw("rate", [{ name: "Click rate", mode: "lines+markers", marker: { size: 5 }, x, y: rates }], time, share);
  draw("positions", [{ type: "bar", x: places.map((_, at) => at + 1), y: places.map(p => p.clicks / p.shown) }], { tick0: 1, dtick: Math.ceil(places.length / 10) }, share);
}

const tile = ([name, value, note]) => el("div", { className: "tile" }, el("p", {}, name), el("b", {}, value), el("small", {}, note));
const signed = share => `${share < 0 ? "−" : "+"}${percent(Math.abs(share))}`;

function lifts(holdout) {
  $("lift-about").textContent = holdout
    ? `Compared with those who get plain best sellers: ${number(holdout.held_out)} of ${counted(holdout.users, "user")} since ${moment(holdout.since)}.`
    : "To measure what the lists add, give a few users plain best sellers: set the store’s holdout to 0.05.";
  update($("lifts"), ...Object.entries(holdout ? LIFTS : {}).map(([name, heading]) => {
    const { lift, lift_low: low, lift_high: high } = holdout[name];
    const range = low === null ? "too few users to tell" : `${signed(low)} to ${signed(high)}${low > 0 || high < 0 ? "" : ": it may be chance"}`;
    return tile([heading, lift === null || low === null ? "–" : signed(lift), range]);
  }));
}

function problems(seen) {
  const listed = counts => Object.entries(counts ?? {}).slice(0, 5).map(([name, n]) => `${name} (${number(n)})`).join(", ");
  const unknown = listed(seen.stats.unknown_kinds), empty = listed(seen.empty);
  return [
    seen.damaged && `The store is damaged in ${counted(seen.damaged, "place")}, and is served without those records. Run palate check for the way back.`,
    unknown && `Events of these kinds teach nothing until the setting “meanings” defines them: ${unknown}.`,
    empty && `Some lists were empty: ${empty}.`,
    seen.last_event && Date.now() / 1e3 - seen.last_event > 3600 * STALE_HOURS && `The latest event is from ${moment(1e3 * seen.last_event)}. Is your site sending them?`,
  ].filter(Boolean);
}

function show(seen) {
  const { stats } = seen, lists = sum(seen.lists), quickness = seen.latency.find(row => row.route === "/v1/recommend");
  const holdings = [counted(stats.events, "event"), counted(stats.users, "user"), counted(stats.items, "item")];
  $("holdings").textContent = `${holdings.join(" · ")} · policy ${stats.policy}`;
  $("empty").hidden = stats.items > 0;
  $("idle").hidden = !stats.items || lists > 0 || seen.counted < 1;
  update($("tiles"), ...[
    ["Lists shown", number(lists), `${number(sum(seen.answered))} got feedback`],
    ["Click rate", percent(sum(seen.clicked) / lists), `${counted(sum(seen.clicked), "list")} with a click`],
    ["Catalogue coverage", percent(seen.coverage), `of ${counted(stats.available, "available item")}`],
    ["Time to a list", quickness ? `${number(quickness.p50, 1)} ms` : "–", "median"],
  ].map(tile));
  lifts(seen.holdout);
  const wrong = problems(seen);
  $("problems-part").hidden = !wrong.length;
  update($("problems"), ...wrong.map(text => el("li", {}, text)));
  const fill = (id, headings, rows, cells, empty) => update($(id), table(headings, rows.map(cells), empty));
  fill("latency", ["Route", "Answers", "Median, ms", "p99, ms"], seen.latency,
    row => [row.route, number(row.requests), number(row.p50, 1), number(row.p99, 1)], "No requests yet.");
  fill("placements", ["Placement", "Lists", "Click rate", "Purchases", "Revenue"], seen.placements,
    row => [row.name, number(row.lists), percent(row.clicked / row.lists), number(row.purchases), number(row.revenue, 2)], "No lists yet.");
  fill("signals", ["Signal", "Share", ""], Object.entries(stats.signals ?? {}),
    ([name, share]) => [SIGNALS[name] ?? name, percent(share), el("meter", { value: share })],
    stats.policy.startsWith("auto") ? "Nothing has been chosen yet." : "Only the policy auto blends signals.");
  $("top-kind").textContent = seen.top.length ? "Chosen most in this period: clicks, views, purchases and good ratings" : "The most users, over the whole history";
  if (seen.top.length) fill("top", ["Item", "Shown", "Chosen"], seen.top, row => [itemLink(row), number(row.shown), number(row.chosen)]);
  else fill("top", ["Item", "Users"], seen.favourites, row => [itemLink(row), number(row.users)], "No events yet.");
  fill("rising", ["Item", "Before", "Lately"], seen.rising,
    row => [itemLink(row), percent(row.share_before), percent(row.share_lately)], "No item is clearly rising.");
  charts(seen);
  if (seen.counted < 1) return `Reading the log: ${percent(seen.counted)} counted so far.`;
  if (seen.relearning) return "The history is being relearned. The earlier model serves meanwhile.";
  if (seen.expired) return "Some lists of this period have expired. These figures count only what came after them.";
}

for (const part of document.querySelectorAll(".base")) part.textContent = base;
const refresh = poll(() => `v1/activity?window=${period}`, show);
onChoice($("windows"), chosen => {
  period = chosen;
  refresh();
});
