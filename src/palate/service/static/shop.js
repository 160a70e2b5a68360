// The demo's storefront. All that it asks of the recommender goes through palate.js, as a shop's own pages would.

import { call, explain } from "./calls.js";
import { $, counted, el, notify, number, onChoice, table } from "./common.js";

const HUES = { comedy: 42, crime: 215, horror: 355, romance: 315, "sci-fi": 170, western: 20 };
const ANSWERS = { Liked: { rating: 5 }, Disliked: { kind: "dislike" }, Unseen: null };
const FIELDS = ["genre", "price"], SHELF = 6, RESULTS = 48;
const DOUBLE_CLICK = 400;  // milliseconds, within which a card may be another than the one that was meant

const newcomer = () => ({ user: null, picks: null, genre: "", cart: [], chosen: [], unseen: [], films: {}, order: null });
let session = JSON.parse(sessionStorage.getItem("shop")) ?? newcomer();
const save = () => sessionStorage.setItem("shop", JSON.stringify(session));
const post = (path, body) => call(`shop/${path}`, { method: "POST", body });
const tokenOf = user => async () => (await post("token", { user })).token;
const palate = new Palate({ user: session.user, token: tokenOf(session.user), timeout: 8000, onError: error => { throw error; } });

const price = value => value === undefined || value === null ? "" : `€${number(value, 2)}`;

function poster(item, tag = "div") {
  const { genre = "", price: cost } = session.films[item] ?? {};
  const card = el(tag, { className: "film" }, el("span", {}, genre), el("b", {}, item), el("span", {}, price(cost)));
  card.style.setProperty("--hue", HUES[genre] ?? 260);
  card.style.setProperty("--x", `${25 + (37 * item.length + item.charCodeAt(item.length - 1)) % 50}%`);
  return card;
}

function card({ item, fields, reasons = [] }) {
  session.films[item] = fields;
  const onclick = attempt(() => {
    session.chosen = [item, ...session.chosen.filter(other => other !== item)];
    session.picks = null;
    return visit(`film/${encodeURIComponent(item)}`);
  });
  return el("div", { className: "pick", onclick }, poster(item, "button"), ...reasons.slice(0, 2).map(({ text }) => el("small", {}, text)));
}

async function shelf(id, request) {
  const slate = await palate.show($(id), { k: SHELF, fields: FIELDS, card, ...request });
  if (slate && $(`${id}-part`)) $(`${id}-part`).hidden = !slate.items.length;
}

async function shelves(placements, common) {
  const slates = await palate.page(placements.map(placement => ({ element: $(placement), placement, card })), { k: SHELF, fields: FIELDS, ...common });
  slates.forEach((slate, at) => slate && ($(`${placements[at]}-part`).hidden = !slate.items.length));
}

// A button for a list's next page, which goes once that comes back short.
const more = (id, size) => attempt(async ({ target }) => {
  const slate = await palate.more($(id));
  if (slate) target.hidden = slate.items.length < size;
});

// The picks are kept until the visitor does something, so that a reload shows the same ones.
async function picks() {
  const where = session.genre ? { genre: session.genre } : undefined;
  const slate = session.picks ? palate.render($("picks"), session.picks, card)
    : await palate.show($("picks"), { k: SHELF, fields: FIELDS, where, explain: true, card });
  if (!slate) return;
  session.picks = slate;
  save();
  $("more").hidden = slate.items.length < SHELF;
  $("state").textContent = slate.personalised
    ? `Learned from your clicks, skips and answers. The dashboard knows you as ${palate.user}.`
    : "You are new here, so these are what people like most. A few answers would make them yours.";
}

const VIEWS = {
  "": () => shelves(["buy-again", "trending", "new"]),

  async film(item) {
    if (!session.films[item]) Object.assign(session.films, await call("shop/films"));
    $("product").replaceChildren(poster(item));
    $("title").textContent = item;
    $("about").textContent = [session.films[item]?.genre, price(session.films[item]?.price)].filter(Boolean).join(" · ");
    $("add").onclick = act(async () => {
      if (!session.cart.includes(item)) {
        session.cart.push(item);
        await palate.record(item, { kind: "add_to_cart" });
      }
      return "cart";
    });
    $("hide").onclick = act(() => palate.record(item, { kind: "not_interested" }).then(() => ""));
    await shelves(["similar", "together"], { context: { item } });
  },

  cart() {
    const remove = item => el("button", { className: "link", onclick: act(() => {
      session.cart = session.cart.filter(other => other !== item);
      return palate.record(item, { kind: "remove_from_cart" });
    }) }, "Remove");
    const lines = session.cart.map(item => [item, price(session.films[item]?.price), remove(item)]);
    $("lines").replaceChildren(table(["Film", "Price", ""], lines, "It is empty."));
    $("buy").hidden = $("additions-part").hidden = !lines.length;
    return lines.length && shelf("additions", { placement: "together", context: { item: session.cart } });
  },

  async search(words) {
    const slate = await palate.show($("results"), { query: words, k: RESULTS, fields: FIELDS, card });
    if (!slate) return;
    $("found").textContent = `${slate.items.length ? "Films" : "No films"} for “${words}”`;
    $("more-results").hidden = slate.items.length < RESULTS;
  },
};

function draw() {
  const [name, argument = ""] = location.hash.slice(1).split("/"), view = Object.hasOwn(VIEWS, name) ? name : "";
  for (const part of document.querySelectorAll("[data-view]")) part.hidden = part.dataset.view !== view;
  for (const button of $("genres").children) button.setAttribute("aria-pressed", button.value === session.genre);
  $("cart-link").textContent = `Cart (${session.cart.length})`;
  $("sign-in").hidden = !!session.user;
  $("restart").textContent = session.user ? `Sign out ${session.user}` : "Start as someone new";
  $("chosen").replaceChildren(...session.chosen.slice(0, SHELF).map(item => poster(item)));
  $("chosen-part").hidden = !session.chosen.length;
  return Promise.all([picks(), VIEWS[view](decodeURIComponent(argument))]);
}

function visit(hash) {
  if (typeof hash === "string" && hash !== location.hash.slice(1)) {
    history.pushState(null, "", `#${hash}`);
    scrollTo(0, 0);
    const drawn = draw();
    document.querySelector("[data-view]:not([hidden]) h1")?.focus({ preventScroll: true });
    return drawn;
  }
  return draw();
}

const attempt = step => async (...given) => {
  try {
    notify("");
    await step(...given);
  } catch (error) {
    notify(explain(error));
  }
  save();
};

// A step that changes what the visitor would be shown. It may give the page to go to next.
const act = step => attempt(async (...given) => {
  const next = await step(...given);
  session.picks = null;
  await visit(next);
});

function question(item) {
  const answer = details => act(async () => {
    own.remove();
    $("onboarding").hidden = !$("questions").children.length;
    if (details) await palate.record(item, details);
    else session.unseen.push(item);
  });
  const buttons = Object.entries(ANSWERS).map(([text, details]) => el("button", { onclick: answer(details) }, text));
  const own = el("div", { className: "pick" }, poster(item), el("div", { className: "answers" }, ...buttons));
  return own;
}

$("ask").onclick = attempt(async () => {
  const { items } = await palate.call("onboard", { user: palate.user, k: 5, exclude: session.unseen });
  Object.assign(session.films, await call("shop/films"));
  $("questions").replaceChildren(...items.map(({ item }) => question(item)));
  $("onboarding").hidden = !items.length;
});
$("skip").onclick = act(() => session.picks && palate.call("feedback", { slate: session.picks.slate }));
$("more").onclick = more("picks", SHELF);
$("more-results").onclick = more("results", RESULTS);
$("buy").onclick = act(async () => {
  session.order ??= `order-${Date.now()}`;  // kept until it is confirmed, so that a second try is the same order
  save();
  await post("checkout", { user: palate.user, order: session.order, films: session.cart });
  notify(`Thank you. Your order of ${counted(session.cart.length, "film")} is confirmed.`);
  [session.cart, session.order] = [[], null];
  return "";
});
$("restart").onclick = act(() => {
  palate.signOut();
  session = newcomer();
  for (const id of ["search", "sign-in"]) $(id).reset();
  $("onboarding").hidden = true;
  return "";
});
$("search").onsubmit = attempt(event => {
  event.preventDefault();
  return visit(`search/${encodeURIComponent(event.target.elements.words.value)}`);
});
$("sign-in").onsubmit = act(async event => {
  event.preventDefault();
  const user = event.target.elements.user.value.trim();
  await palate.signIn(user, tokenOf(user));
  session.user = palate.user;
});
onChoice($("genres"), act(genre => { session.genre = genre; }));

let lastClick = -Infinity;
addEventListener("click", event => {
  const isSecond = event.detail > 1 && event.timeStamp - lastClick < DOUBLE_CLICK;
  lastClick = event.timeStamp;
  if (isSecond && event.target.closest("button, .pick")) event.stopPropagation();
}, { capture: true });
addEventListener("hashchange", attempt(draw));
attempt(draw)();
