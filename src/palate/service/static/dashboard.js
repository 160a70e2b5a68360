import { $, call, counted, el, explain, notify, number, onChoice, percent, table } from "./common.js";
import { draw } from "./draw.js";
import { itemLink } from "./lookups.js";

const PERIODS = { "15m": "15 seconds", "24h": "half hour", "30d": "day (UTC)" };
let period = "15m", timer;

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
  draw("positions", [{ type: "bar", x: places.map((_, at) => at + 1), y: places.map(p => p.clicks / p.shown) }], { dtick: 1 }, share);
}

function show(seen) {
  const { stats } = seen, lists = sum(seen.lists), quickness = seen.latency.find(row => row.route === "/v1/recommend");
  const holdings = [counted(stats.events, "event"), counted(stats.users, "user"), counted(stats.items, "item")];
  $("holdings").textContent = `${holdings.join(" · ")} · policy ${stats.policy}`;
  $("welcome").hidden = lists > 0 || seen.counted < 1;
  $("advice").textContent = stats.items ? "Ask for one, and send its feedback:" : "The store is empty. Import a file with palate import, or add items:";
  $("first-call").textContent = stats.items
    ? `curl ${location.origin}/v1/recommend --json '{"user": "ada", "k": 5}'`
    : `curl -X PUT ${location.origin}/v1/items --json '{"items": [{"item": "mug"}, {"item": "teapot"}]}'`;
  $("tiles").replaceChildren(...[
    ["Lists shown", number(lists), `${number(sum(seen.answered))} got feedback`],
    ["Click rate", percent(sum(seen.clicked) / lists), `${counted(sum(seen.clicked), "list")} with a click`],
    ["Catalogue coverage", percent(seen.coverage), `of ${counted(stats.available, "available item")}`],
    ["Time to a list", quickness ? `${number(quickness.p50, 1)} ms` : "–", "median"],
  ].map(([name, value, note]) => el("div", { className: "tile" }, el("p", {}, name), el("b", {}, value), el("small", {}, note))));
  const fill = (id, headings, rows, cells, empty) => {
    if (!$(id).querySelector(":focus-visible")) $(id).replaceChildren(table(headings, rows.map(cells), empty));
  };
  fill("latency", ["Route", "Answers", "Median, ms", "p99, ms"], seen.latency,
    row => [row.route, number(row.requests), number(row.p50, 1), number(row.p99, 1)], "No requests yet.");
  fill("placements", ["Placement", "Lists", "Click rate", "Purchases", "Revenue"], seen.placements,
    row => [row.name, number(row.lists), percent(row.clicked / row.lists), number(row.purchases), number(row.revenue, 2)], "No lists yet.");
  $("top-kind").textContent = seen.top.length ? "The most clicks and events in this period" : "The most users, over the whole history";
  if (seen.top.length) fill("top", ["Item", "Shown", "Chosen"], seen.top, row => [itemLink(row), number(row.shown), number(row.chosen)]);
  else fill("top", ["Item", "Users"], seen.favourites, row => [itemLink(row), number(row.users)], "No events yet.");
  fill("rising", ["Item", "Before", "Lately"], seen.rising,
    row => [itemLink(row), number(row.before), number(row.lately)], "No item is clearly rising.");
  charts(seen);
}

async function refresh() {
  const asked = period;
  let pause = 3000;
  try {
    if (!document.hidden) {
      const seen = await call(`v1/activity?window=${asked}`);
      if (asked !== period) return;
      show(seen);
      if (seen.counted < 1) pause = 500;
      notify(seen.counted < 1 ? `Reading the log: ${percent(seen.counted)} counted so far.`
        : seen.relearning ? "The history is being relearned. The earlier model serves meanwhile." : "");
    }
  } catch (error) {
    notify(`${explain(error)} These figures may be stale.`);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, pause);
}

onChoice($("windows"), chosen => { period = chosen; refresh(); });
document.addEventListener("visibilitychange", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
refresh();
