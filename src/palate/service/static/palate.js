// Palate in a page: it keeps a visitor's id, shows placements, and reports what was clicked and seen.
//
//   const palate = new Palate({ key: "SITE KEY" });
//   palate.show(document.querySelector("#picks"), { placement: "home", fields: ["title", "price"] });
//
// It uses nothing that Safari 15.0 lacks.

(() => {
  const SERVICE = new URL(".", document.currentScript.src);
  const VISITOR = "palate-visitor", CLICKS = "palate-clicks", SIGNED_OUT = "palate-signed-out", CLICKS_KEPT = 100;
  const WRITES_WAIT = 1000;  // milliseconds, for which a list waits for the writes before it
  // `:where` has no specificity, so any rule of the page's own wins.
  const STYLE = `
    :where(.palate-item) { display: inline-flex; flex-direction: column; gap: .25em; box-sizing: border-box; width: 10em; margin: 0 .75em .75em 0;
      padding: .6em; vertical-align: top; font: inherit; color: inherit; text-align: start; text-decoration: none; overflow-wrap: anywhere;
      background: none; border: 1px solid #8886; border-radius: .4em; cursor: pointer }
    :where(.palate-item > img) { width: 100%; aspect-ratio: 1; object-fit: contain }
    :where(.palate-item > span:first-of-type) { font-weight: 600 }`;

  const last = list => list[list.length - 1];
  const randomHex = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), n => n.toString(16).padStart(2, "0")).join("");

  // Without consent, or where a browser forbids storage or that is full, what it holds lasts as long as the page.
  class Memory {
    #unstored = new Map();

    constructor(mayStore) {
      this.mayStore = mayStore;
    }

    get(name) {
      if (this.#unstored.has(name) || !this.mayStore) return this.#unstored.get(name) ?? null;
      try { return JSON.parse(localStorage.getItem(name)); } catch { return null; }
    }

    set(name, value) {
      this.#unstored.set(name, value);
      if (!this.mayStore) return value;
      try {
        if (value === null) localStorage.removeItem(name);
        else localStorage.setItem(name, JSON.stringify(value));
        this.#unstored.delete(name);
      } catch { /* it stays unstored */ }
      return value;
    }

    allow(mayStore) {
      const held = [VISITOR, CLICKS].map(name => [name, this.get(name)]);
      this.mayStore = true;
      if (!mayStore) for (const name of [VISITOR, CLICKS, SIGNED_OUT]) this.set(name, null);
      this.mayStore = mayStore;
      for (const [name, value] of held) {
        this.#unstored.delete(name);
        if (value !== null) this.set(name, value);
      }
    }
  }

  function webAddress(text) {
    try {
      const url = new URL(text, location.href);
      return typeof text === "string" && text && ["http:", "https:"].includes(url.protocol) ? url.href : null;
    } catch { return null; }
  }

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  // The fields `url` and `image` make a link and a picture. All others are shown as text.
  function card({ item, fields: { url, image, ...texts } = {} }) {
    if (!document.getElementById("palate-style")) document.head.prepend(element("style", { id: "palate-style" }, STYLE));
    const [href, src] = [url, image].map(webAddress);
    const lines = Object.entries(Object.keys(texts).length ? texts : { id: item })
      .flatMap(([name, value]) => [" ", element("span", { className: `palate-${name}` }, [value].flat().join(", "))]);
    return element(href ? "a" : "button", { className: "palate-item", ...(href ? { href } : { type: "button" }) },
      ...(src ? [element("img", { src, alt: "", loading: "lazy" })] : []), ...lines.slice(1));
  }

  function isPainted(node) {
    for (let own = node; own; own = own.parentElement) if (getComputedStyle(own).opacity === "0") return false;
    return getComputedStyle(node).visibility === "visible";
  }

  // Half of it is in view, or it fills half of the window.
  function isInView({ intersectionRatio, intersectionRect: part, boundingClientRect: whole }) {
    return part.height > 0 && (intersectionRatio >= 0.5 || (part.height >= innerHeight / 2 && part.width >= whole.width / 2));
  }

  // One slate on the page. It reports how far down it was seen, once it is replaced or the page is left.
  class Shown {
    #seen = 0;
    #reported = 0;
    #inView = new Set();
    #listening = new AbortController();

    constructor(palate, slate, cards) {
      Object.assign(this, { palate, slate, cards });
      this.observer = new IntersectionObserver(changes => {
        for (const change of changes) this.#inView[isInView(change) ? "add" : "delete"](change.target);
        if (!document.hidden) this.look();
      }, { threshold: Array.from({ length: 21 }, (_, step) => step / 20) });
      cards.forEach((card, at) => {
        this.observer.observe(card);
        const clicked = event => event.button < 2 && !event.target.closest("[data-palate-ignore]")
          && palate.click(slate, slate.items[at].item).catch(() => {});
        for (const kind of ["click", "auxclick"]) card.addEventListener(kind, clicked, { capture: true, signal: this.#listening.signal });
      });
    }

    look() {
      for (const card of this.#inView) if (isPainted(card)) this.#seen = Math.max(this.#seen, this.cards.indexOf(card) + 1);
    }

    report() {
      if (!document.hidden) this.look();
      if (this.#seen <= this.#reported || !this.slate.slate) return;
      this.#reported = this.#seen;
      this.palate.call("feedback", { slate: this.slate.slate, seen: this.#seen }).catch(() => {});
    }

    close() {
      this.report();
      this.observer.disconnect();
      this.#listening.abort();
    }
  }

  class Palate {
    #key; #url; #user; #token; #lastToken; #memory; #timeout; #onError;
    #shelves = new Map();  // by element: its pages, how to draw an item, and its latest request
    #writes = Promise.resolve();
    #tabs = window.BroadcastChannel && new BroadcastChannel(SIGNED_OUT);

    // `user` and `token` are for a page whose user is signed in. `token` may be a function that gives one.
    constructor({ key, url = SERVICE, user, token, consent = true, timeout = 5000, onError = console.warn } = {}) {
      [this.#key, this.#url, this.#memory] = [key, `${url}`.replace(/\/?$/, "/"), new Memory(consent)];
      [this.#timeout, this.#onError] = [timeout, onError];
      if (user !== undefined && user !== null) this.signIn(user, token).catch(onError);
      const each = step => this.#shelves.forEach(shelf => shelf.pages.forEach(step));
      addEventListener("pagehide", () => each(page => page.report()));
      document.addEventListener("visibilitychange", () => each(page => document.hidden ? page.report() : page.look()));
      if (this.#tabs) this.#tabs.onmessage = () => this.#leave();
      else addEventListener("storage", event => event.key === SIGNED_OUT && event.newValue && this.#leave());
    }

    get user() {
      return this.#user ?? this.#memory.get(VISITOR) ?? this.#memory.set(VISITOR, `visitor-${randomHex()}`);
    }

    // Whether the visitor's id and clicks may be kept in the browser. Taking that back deletes them there.
    setConsent(isGiven) {
      this.#memory.allow(!!isGiven);
    }

    async call(route, body) {
      const abort = new AbortController(), timer = setTimeout(() => abort.abort(), this.#timeout);
      const late = new Promise((_, fail) => abort.signal.onabort = () => fail(Object.assign(new Error("The service does not answer."), { name: "TimeoutError" })));
      try {
        return await Promise.race([late, this.#send(route, body, abort.signal)]);
      } finally {
        clearTimeout(timer);
      }
    }

    async #send(route, body, signal) {
      // Feedback has no headers, which would need a preflight: a browser drops that when the page is being left.
      const url = new URL(`v1/${route}`, this.#url), isFeedback = route === "feedback";
      const headers = isFeedback ? {} : { "Content-Type": "application/json" };
      if (this.#key && isFeedback) url.searchParams.set("key", this.#key);
      else if (this.#key) headers.Authorization = `Bearer ${this.#key}`;
      // Nor can such a page wait for a new token, so its feedback has the last one.
      const source = this.#token, mayWait = !(isFeedback && this.#lastToken);
      const token = !mayWait ? this.#lastToken : typeof source === "function" ? await source() : source;
      if (source === this.#token) this.#lastToken = token;
      if (token && !isFeedback) headers["Palate-Token"] = token;
      const text = JSON.stringify(isFeedback ? { ...body, token } : body), keepalive = (isFeedback || route === "events") && text.length < 8000;
      const response = await fetch(url, { method: "POST", headers, body: text, keepalive, signal: keepalive ? undefined : signal });
      const answer = await response.json().catch(() => ({ error: `The service answered ${response.status}.` }));
      if (answer.field === "Palate-Token" && !mayWait && typeof source === "function" && source === this.#token) {
        this.#lastToken = undefined;
        return this.#send(route, body, signal);
      }
      if (answer.error) throw Object.assign(new Error(answer.error), { status: response.status, field: answer.field });
      return answer;
    }

    // A visitor who needs a token was merged into a user, though the answer never came. Whoever this is, they start anew.
    async #asUser(send) {
      const user = this.user;
      try {
        return await send(user);
      } catch (error) {
        if (this.#user || error.field !== "Palate-Token" || error.status !== 401) throw error;
        if (this.#memory.get(VISITOR) === user) for (const name of [VISITOR, CLICKS]) this.#memory.set(name, null);
        return send(this.user);
      }
    }

    // A list waits for the writes before it, so that it reflects them.
    #write(sent) {
      this.#writes = Promise.allSettled([this.#writes, sent]);
      return sent;
    }

    async #ask(route, request) {
      await Promise.race([this.#writes, new Promise(done => setTimeout(done, WRITES_WAIT))]);
      return this.#asUser(user => this.call(route, { user, ...request }));
    }

    recommend(request = {}) {
      return this.#ask("recommend", request);
    }

    // What draws into the page never throws: it tells `onError`, and leaves the page as it was.
    async #quietly(draw) {
      try {
        return await draw();
      } catch (error) {
        this.#onError(error);
        return null;
      }
    }

    // `request` is as for /v1/recommend. Its `card` makes an item's element, in place of the plain one.
    // It gives the slate, or null if it failed or a later call for the same element has overtaken it.
    show(container, { card, ...request } = {}) {
      return this.#quietly(async () => {
        const shelf = this.#shelf(container), turn = shelf.turn = {};
        const slate = await this.recommend(request);
        return shelf.turn === turn ? this.render(container, slate, card) : null;
      });
    }

    // Fill several elements at once, with no item twice. Each shelf is a request with its `element`, and maybe its `card`.
    page(shelves, common = {}) {
      return this.#quietly(async () => {
        const turns = shelves.map(({ element }) => this.#shelf(element).turn = {});
        const answer = await this.#ask("page", { ...common, shelves: shelves.map(({ element, card, ...request }) => request) });
        return shelves.map(({ element, card }, at) => this.#shelf(element).turn === turns[at] ? this.render(element, answer.shelves[at], card) : null);
      });
    }

    // Add the next page of what `show` put there.
    more(container) {
      return this.#quietly(async () => {
        const shelf = this.#shelf(container), before = last(shelf.pages);
        if (!before?.slate.slate) throw new Error("That element has no list with a next page. Show it again.");
        const slate = await this.recommend({ after: before.slate.slate });
        return last(shelf.pages) === before ? this.#append(container, slate, slate.items.map(entry => shelf.card(entry))) : null;
      });
    }

    render(container, slate, makeCard = card) {
      const cards = slate.items.map(entry => makeCard(entry));
      this.#clear(container).card = makeCard;
      return this.#append(container, slate, cards);
    }

    #shelf(container) {
      if (!(container instanceof Element)) throw new Error(`Palate needs an element to fill, not ${container}.`);
      if (!this.#shelves.has(container)) this.#shelves.set(container, { pages: [] });
      return this.#shelves.get(container);
    }

    #clear(container) {
      const shelf = this.#shelf(container);
      for (const page of shelf.pages.splice(0)) page.close();
      container.replaceChildren();
      return shelf;
    }

    #append(container, slate, cards) {
      this.#shelf(container).pages.push(new Shown(this, slate, cards));
      container.append(...cards);
      return slate;
    }

    // A list has no slate if the store could not be written. Its click is then an event like any other.
    click(slate, item) {
      if (!slate.slate) return this.record(item);
      this.#memory.set(CLICKS, [...(this.#memory.get(CLICKS) ?? []), [item, slate.slate]].slice(-CLICKS_KEPT));
      return this.#write(this.call("feedback", { slate: slate.slate, clicked: [item] }));
    }

    // `details` are as for /v1/events. A click or a rating is feedback to the list in which its item was last clicked.
    record(item, details = {}) {
      const id = randomHex();
      return this.#write(this.#asUser(user => {
        const slate = new Map(this.#memory.get(CLICKS)).get(`${item}`);
        const send = more => this.call("events", { events: [{ id, user, item, ...more, ...details }] });
        return send({ slate }).catch(error => error.status === 404 ? send() : Promise.reject(error));
      }));
    }

    // What the visitor did becomes the user's. If that fails, the next sign-in tries again.
    signIn(user, token) {
      if (["", "undefined", "null", "NaN"].includes(`${user}`)) return Promise.reject(new Error(`signIn needs the user's id, not "${user}".`));
      if (!token) return Promise.reject(new Error("signIn needs the user's token, which your server makes."));
      const visitor = this.#memory.get(VISITOR);
      [this.#user, this.#token, this.#lastToken] = [`${user}`, token, undefined];
      if (!visitor) return Promise.resolve();
      const forget = () => void this.#memory.set(VISITOR, null);
      const failed = error => error.field === "visitor" ? forget() : Promise.reject(error);
      return this.#write(this.#writes.then(() => this.call("merge", { visitor, user: `${user}` })).then(forget, failed));
    }

    // Whoever uses this browser next is a new visitor. The lists of the last one are cleared, in every tab.
    signOut() {
      this.#leave();
      for (const name of [VISITOR, CLICKS]) this.#memory.set(name, null);
      if (this.#tabs) this.#tabs.postMessage(null);
      else this.#memory.set(SIGNED_OUT, randomHex());
    }

    #leave() {
      for (const container of this.#shelves.keys()) this.#clear(container).turn = null;
      this.#user = this.#token = this.#lastToken = undefined;
      this.#memory = new Memory(this.#memory.mayStore);
    }
  }

  window.Palate = Palate;

  // A page that loads this asynchronously pushes functions onto `palateReady`, before or after.
  const run = waiting => setTimeout(() => waiting(Palate));
  window.palateReady?.forEach?.(run);
  window.palateReady = { push: run };
})();
