import { $, call, el, explain, notify, onChoice } from "./common.js";

const HUES = { comedy: 42, crime: 215, horror: 355, romance: 315, "sci-fi": 170, western: 20 };
let user, slate, genres, chosen, where, unknown, busy = false;

function film(item, onclick) {
  const card = el(onclick ? "button" : "div", { className: "film", onclick }, el("span", {}, genres[item] ?? ""), el("b", {}, item));
  card.style.setProperty("--hue", HUES[genres[item]] ?? 260);
  card.style.setProperty("--x", `${25 + (37 * item.length + item.charCodeAt(item.length - 1)) % 50}%`);
  return card;
}

async function list() {
  [slate, genres] = await Promise.all([call("v1/recommend", { user, k: 6, where, explain: true }), call("shop/genres")]);
  $("picks").replaceChildren(...slate.items.map(({ item, reasons }) => el("div", { className: "pick" },
    film(item, () => act(() => choose(item))), ...reasons.slice(0, 2).map(({ text }) => el("small", {}, text)))));
  $("chosen").replaceChildren(...chosen.map(item => film(item)));
  $("after").hidden = !chosen.length;
  $("state").textContent = slate.personalised
    ? `Learned from your clicks, skips and answers. The dashboard knows you as ${user}.`
    : "You are new here, so these are what people like most. A few answers would make them yours.";
}

async function choose(item) {
  await call("v1/feedback", { slate: slate.slate, clicked: [item] });
  chosen.unshift(item);
  const similar = await call("v1/similar", { item, k: 6 });
  $("like").textContent = `Like ${item}`;
  $("similar").replaceChildren(...similar.items.map(row => film(row.item)));
}

const ANSWERS = { Liked: 5, Disliked: 1, Unseen: null };

function question(item) {
  const answer = rating => act(async () => {
    if (rating) await call("v1/events", { events: [{ user, item, rating }] });
    else unknown.push(item);
    card.remove();
    $("onboarding").hidden = !$("questions").children.length;
  });
  const buttons = Object.entries(ANSWERS).map(([text, rating]) => el("button", { onclick: () => answer(rating) }, text));
  const card = el("div", { className: "pick" }, film(item), el("div", { className: "answers" }, ...buttons));
  return card;
}

async function ask() {
  const { items } = await call("v1/onboard", { user, k: 5, exclude: unknown });
  $("questions").replaceChildren(...items.map(({ item }) => question(item)));
  $("onboarding").hidden = !items.length;
}

async function act(step) {
  if (busy) return;
  busy = true;
  await Promise.resolve(step()).then(list).then(() => notify(""), error => notify(explain(error)));
  busy = false;
}

function restart() {
  [user, chosen, unknown] = [`you-${Math.random().toString(36).slice(2, 7)}`, [], []];
  $("onboarding").hidden = true;
}

$("skip").onclick = () => act(() => call("v1/feedback", { slate: slate.slate }));
$("ask").onclick = () => act(ask);
$("restart").onclick = () => act(restart);
onChoice($("genres"), genre => act(() => { where = genre ? { genre } : undefined; }));
act(restart);
