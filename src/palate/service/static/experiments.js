import { attempt, poll, send } from "./calls.js";
import { $, el, moment, number, percent, table, update } from "./common.js";
import { colour, draw } from "./draw.js";
import { read, rows } from "./forms.js";

const METRICS = { click_rate: "Click rate", conversion: "Conversion", revenue: "Revenue a user" };
const COLOURS = ["#0077bb", "#ee7733", "#009988", "#ee3377", "#aa4499", "#33bbee", "#999933"];
const planned = rows($("arms"), "an arm", {
  policy: { label: "Policy", list: "policies", placeholder: "The store’s own" },
  settings: { label: "Placement changes", "data-json": "", placeholder: '{"value": "price"}' },
  share: { label: "Share of users", type: "number", min: 0.1, max: 100, step: "any", required: "" },
});

const points = value => `${value < 0 ? "−" : "+"}${number(Math.abs(100 * value), 1)}`;
const amount = value => `${value < 0 ? "−" : "+"}${number(Math.abs(value), 2)}`;

function withInterval(arm, name, spell) {
  if (arm[name] === null) return "–";
  const low = arm[`${name}_low`], high = arm[`${name}_high`];
  const range = low === null ? "" : `${spell(low)} to ${spell(high)}`, frozen = name === "difference" && arm.frozen ? ", frozen" : "";
  return el("span", { className: "interval" }, spell(arm[name]), el("small", {}, range + frozen));
}

function plot(chart, { arms, history, metric }) {
  const sizes = [];
  const traces = arms.slice(1).flatMap((arm, n) => {
    const measured = history.filter(review => review.lists <= (arm.frozen?.lists ?? Infinity)), x = measured.map(review => review.lists);
    const [y, low, high] = ["", "_low", "_high"].map(end => measured.map(review => review.arms[n][`difference${end}`]));
    const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
    sizes.push(Math.abs(low.at(-1)), Math.abs(high.at(-1)));
    return [
      { ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: `${COLOURS[n]}2e` },
      { x, y, name: `${arm.arm} less A${arm.frozen ? ", until frozen" : ""}`, mode: "lines+markers", marker: { size: 4 }, line: { color: COLOURS[n] } },
    ];
  });
  const isShare = metric !== "revenue";
  const reach = Math.min(isShare ? 1 : Infinity, 2 * Math.max(...sizes));  // the first intervals would dwarf the rest
  const share = { tickformat: isShare ? "+~%" : "+~f", hoverformat: isShare ? "+.1%" : "+.2f", range: [-reach, reach], zerolinecolor: colour("soft") };
  draw(chart, traces, { title: { text: "Lists shown" } }, share);
}

const change = (...request) => attempt(async () => await send("POST", ...request) && refresh());

const lastPromoted = result => result.later_promotions?.at(-1).arm ?? result.promoted;

function promotions(result) {
  const later = (result.later_promotions ?? []).map(({ arm }) => `, and then ${arm}`).join("");
  return result.promoted ? ` ${result.promoted} was promoted${later}${later && `, which took its place`}.` : "";
}

function buttons(result) {
  const stopping = { question: `Stop ${result.name}?`, consequence: "Its result is kept, and everyone gets the store’s own policy again.", action: "Stop" };
  const promote = ({ arm, label, policy }) => {
    const consequence = `${label ?? policy} will serve everyone${result.placement ? ` in ${result.placement}` : ""}.${arm === result.winner ? "" : " The experiment has not shown that it is the best."}`;
    const onclick = change("v1/experiment/promote", { name: result.name, arm }, { question: `Promote ${arm}?`, consequence, action: "Promote" });
    return el("button", { className: arm === result.winner ? "primary" : "", onclick }, `Promote ${arm}`);
  };
  const stop = result.stopped ? [] : [el("button", { onclick: change("v1/experiment/stop", { name: result.name }, stopping) }, "Stop")];
  return [...result.arms.filter(({ arm }) => arm !== lastPromoted(result)).map(promote), ...stop];
}

function card(result, at) {
  const about = [
    `Started ${moment(result.started)}`, result.stopped ? `stopped ${moment(result.stopped)}` : result.status,
    result.learning === "shared" ? "arms learn from all users" : "each arm learns from its own users",
    result.placement && `in the placement ${result.placement}`,
    result.bandit && "traffic moves to the better arm", result.interleave ? "each list mixes two arms" : result.split_ok && "the split is as planned",
  ];
  const [level, gap, unit] = result.metric === "revenue" ? [value => number(value, 2), amount, ""] : [percent, points, ", points"];
  const lines = result.arms.map(arm => [
    `${arm.arm} · ${arm.label ?? arm.policy}`, withInterval(arm, "value", level), withInterval(arm, "difference", gap),
    arm.dropped ? "dropped" : percent(arm.share), number(arm.users), number(arm.lists), percent(arm.answered / arm.lists),
  ]);
  const frozen = result.arms.filter(arm => arm.frozen).map(({ arm, frozen }) =>
    `${arm} less A was frozen on ${moment(frozen.time)}, after ${number(frozen.lists)} lists, when one of the two was dropped. An arm that still serves has moved on since.`);
  return el("section", { className: "experiment" },
    el("h2", {}, result.name), el("p", {}, about.filter(Boolean).join(" · ")),
    el("h3", { className: "verdict" }, result.verdict, promotions(result)),
    el("div", { className: "wide" }, table(["Arm", result.interleave ? "Lists won" : METRICS[result.metric], `Less A${unit}`, "Share", "Users", "Lists", "Answered"], lines)),
    el("p", {}, frozen.join(" ")),
    el("div", { hidden: result.history.length < 2 }, el("div", { className: "chart" })),
    el("div", { className: "choices" }, ...at ? [] : buttons(result)));
}

function show({ experiments }) {
  $("start").hidden = experiments.some(result => !result.stopped);
  update($("experiments"), ...experiments.map(card));
  document.querySelectorAll(".chart").forEach((chart, n) => chart.parentNode.hidden || plot(chart, experiments[n]));
}

const refresh = poll(() => "v1/experiments", show);
planned.fill([{ share: 50 }, { policy: "top-clicked", share: 50 }]);
$("plan").onsubmit = attempt(async () => {
  const arms = planned.read(), policies = arms.map(({ policy, settings }) => ({ policy, ...settings }));
  const asking = { question: "Start this experiment?", consequence: "Its arms first learn the history. Then real users get their lists.", action: "Start" };
  if (await send("POST", "v1/experiment/start", { ...read($("plan")), policies, shares: arms.map(arm => arm.share) }, asking)) await refresh();
});
