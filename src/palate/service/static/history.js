import { attempt, poll, send } from "./calls.js";
import { $, el, moment, table, update } from "./common.js";

const PAGE = 100;
const KINDS = { undo: "Undo of", import: "Import of", items: "Items:", users: "Users:", settings: "Settings:", placement: "Placement", promotion: "Promotion in" };
const describe = ({ kind, summary }) => `${KINDS[kind] ?? `${kind}:`} ${summary}`;
let most = PAGE;

function undoing(entry) {
  const { change } = entry;
  const asking = { question: `Undo change ${change}?`, consequence: `“${describe(entry)}” is taken back. All that came after it stays, and this can be undone in turn.`, action: "Undo" };
  return el("button", { onclick: attempt(async () => await send("POST", "v1/undo", { change }, asking) && refresh()) }, "Undo");
}

function show({ changes }) {
  const lines = changes.map(own => [
    el("span", {}, describe(own), el("small", { className: "detail" }, `Change ${own.change} · ${moment(own.time)}`)), own.undone ? "Undone" : undoing(own),
  ]);
  update($("changes"), table(["Change", ""], lines, "Nothing has been imported or changed yet."));
  $("older").hidden = changes.length < most;
}

const refresh = poll(() => `v1/history?most=${most}`, show);
$("older").onclick = () => {
  most += PAGE;
  refresh();
};
