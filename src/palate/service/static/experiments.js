import { $, call, el, explain, notify, number, percent, table } from "./common.js";
import { colour, draw } from "./draw.js";

const METRICS = { click_rate: "Click rate", conversion: "Conversion", revenue: "Revenue a user" };
const COLOURS = ["#0077bb", "#ee7733", "#009988", "#ee3377", "#aa4499", "#33bbee", "#999933"];
let drawn;

const points = value => `${value < 0 ? "−" : "+"}${number(Math.abs(100 * value), 1)}`;
const amount = value => `${value < 0 ? "−" : "+"}${number(Math.abs(value), 2)}`;
const day = time => new Date(time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

function withInterval(arm, name, spell) {
  if (arm[name] === null) return "–";
  const low = arm[`${name}_low`], high = arm[`${name}_high`];
  return el("span", {}, spell(arm[name]), el("small", {}, low === null ? "" : ` (${spell(low)} to ${spell(high)})`));
}

function plot(chart, { arms, history, metric }) {
  const x = history.map(review => review.lists), sizes = [];
  const traces = arms.slice(1).flatMap((arm, n) => {
    const [y, low, high] = ["", "_low", "_high"].map(end => history.map(review => review.arms[n][`difference${end}`]));
    const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
    sizes.push(Math.abs(low.at(-1)), Math.abs(high.at(-1)));
    return [
      { ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: `${COLOURS[n]}2e` },
      { x, y, name: `${arm.arm} less A`, mode: "lines", line: { color: COLOURS[n] } },
    ];
  });
  const isShare = metric !== "revenue";
  const reach = Math.min(isShare ? 1 : Infinity, 2 * Math.max(...sizes));  // the first intervals would dwarf the rest
  const share = { tickformat: isShare ? "+~%" : "+~f", hoverformat: isShare ? "+.1%" : "+.2f", range: [-reach, reach], zerolinecolor: colour("soft") };
  draw(chart, traces, { title: { text: "Lists shown" } }, share);
}

function card(result) {
  const about = [
    `Started ${day(result.started)}`, result.stopped ? `stopped ${day(result.stopped)}` : result.status,
    result.learning === "shared" ? "arms learn from all users" : "each arm learns from its own users",
    result.placement && `in the placement ${result.placement}`,
    result.bandit && "traffic moves to the better arm", result.split_ok && "the split is as planned",
  ];
  const [level, change, unit] = result.metric === "revenue" ? [value => number(value, 2), amount, ""] : [percent, points, ", in points"];
  const rows = result.arms.map(arm => [
    `${arm.arm} · ${arm.label ?? arm.policy}`, arm.dropped ? "dropped" : percent(arm.share), number(arm.users), number(arm.lists),
    percent(arm.answered / arm.lists), withInterval(arm, "value", level), withInterval(arm, "difference", change),
  ]);
  const headings = ["Arm", "Share", "Users", "Lists", "Answered", METRICS[result.metric], `Less A${unit}`];
  return el("section", { className: "experiment" },
    el("h2", {}, result.name), el("p", {}, about.filter(Boolean).join(" · ")),
    el("h3", { className: "verdict" }, result.verdict, result.promoted ? ` ${result.promoted} was promoted.` : ""),
    el("div", { className: "wide" }, table(headings, rows)),
    el("div", { className: "chart", hidden: result.history.length < 2 }),
    el("pre", { hidden: !!result.stopped }, `palate experiment ${result.winner ? "promote" : "stop"} STORE`));
}

function show(experiments) {
  const now = JSON.stringify([experiments, colour("card")]);
  if (now === drawn) return;
  drawn = now;
  $("welcome").hidden = experiments.length > 0;
  for (const chart of document.querySelectorAll(".chart")) Plotly.purge(chart);
  $("experiments").replaceChildren(...experiments.map(card));
  document.querySelectorAll(".chart").forEach((chart, n) => chart.hidden || plot(chart, experiments[n]));
}

async function refresh() {
  try {
    if (!document.hidden) show((await call("v1/experiments")).experiments);
    notify("");
  } catch (error) {
    notify(`${explain(error)} These figures may be stale.`);
  }
  setTimeout(refresh, 3000);
}

refresh();
