import { $, call, counted, el, explain, notify, onChoice } from "./common.js";

const HUES = { comedy: 42, crime: 215, horror: 355, romance: 315, "sci-fi": 170, western: 20 };
let user, slate, genres, chosen, where, busy = false;

function film(item, onclick) {
  const card = el(onclick ? "button" : "div", { className: "film", onclick }, el("span", {}, genres[item] ?? ""), el("b", {}, item));
  card.style.setProperty("--hue", HUES[genres[item]] ?? 260);
  card.style.setProperty("--x", `${25 + (37 * item.length + item.charCodeAt(item.length - 1)) % 50}%`);
  return card;
}

async function list() {
  [slate, genres] = await Promise.all([call("v1/recommend", { user, k: 6, where }), call("shop/genres")]);
  $("picks").replaceChildren(...slate.items.map(({ item }) => film(item, () => act(() => choose(item)))));
  $("chosen").replaceChildren(...chosen.map(item => film(item)));
  $("after").hidden = !chosen.length;
  $("state").textContent = slate.personalised
    ? `Learned from your ${counted(chosen.length, "click")} and your skips. The dashboard knows you as ${user}.`
    : "You are new here, so these are what people like most.";
}

async function choose(item) {
  await call("v1/feedback", { slate: slate.slate, clicked: [item] });
  chosen.unshift(item);
  const similar = await call("v1/similar", { item, k: 6 });
  $("like").textContent = `Like ${item}`;
  $("similar").replaceChildren(...similar.items.map(row => film(row.item)));
}

async function act(step) {
  if (busy) return;
  busy = true;
  await Promise.resolve(step()).then(list).then(() => notify(""), error => notify(explain(error)));
  busy = false;
}

function restart() {
  [user, chosen] = [`you-${Math.random().toString(36).slice(2, 7)}`, []];
}

$("skip").onclick = () => act(() => call("v1/feedback", { slate: slate.slate }));
$("restart").onclick = () => act(restart);
onChoice($("genres"), genre => act(() => { where = genre ? { genre } : undefined; }));
act(restart);
