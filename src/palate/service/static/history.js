import { attempt, poll, send } from "./calls.js";
import { $, el, moment, table, update } from "./common.js";

const PAGE = 100;
let most = PAGE;

function undoing({ change, summary }) {
  const asking = { question: `Undo change ${change}?`, consequence: `“${summary}” is taken back. All that came after it stays, and this can be undone in turn.`, action: "Undo" };
  return el("button", { onclick: attempt(async () => await send("POST", "v1/undo", { change }, asking) && refresh()) }, "Undo");
}

function show({ changes }) {
  const lines = changes.map(own => [
    el("span", {}, own.summary, el("small", { className: "detail" }, `${own.change} · ${own.kind} · ${moment(own.time)}`)), own.undone ? "Undone" : undoing(own),
  ]);
  update($("changes"), table(["Change", ""], lines, "Nothing has been imported or changed yet."));
  $("older").hidden = changes.length < most;
}

const refresh = poll(() => `v1/history?most=${most}`, show);
$("older").onclick = () => {
  most += PAGE;
  refresh();
};
