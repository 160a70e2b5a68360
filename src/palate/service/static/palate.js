// Palate in a page: it keeps a visitor's id, shows placements, and reports what was clicked and seen.
//
//   const palate = new Palate({ key: "SITE KEY" });
//   palate.show(document.querySelector("#picks"), { placement: "home", fields: ["title", "price"] });

(() => {
  const SERVICE = new URL(".", document.currentScript.src);
  const VISITOR = "palate-visitor", CLICKS = "palate-clicks", CLICKS_KEPT = 100;

  // Where a browser forbids storage, or that is full, a visitor's id lasts as long as the page.
  const unstored = new Map();
  function stored(name) {
    if (unstored.has(name)) return unstored.get(name);
    try { return JSON.parse(localStorage.getItem(name)); } catch { return null; }
  }
  function store(name, value) {
    unstored.delete(name);
    try { localStorage.setItem(name, JSON.stringify(value)); } catch { unstored.set(name, value); }
    return value;
  }

  const randomHex = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), n => n.toString(16).padStart(2, "0")).join("");

  function webAddress(text) {
    const url = typeof text === "string" && URL.canParse(text, location.href) && new URL(text, location.href);
    return url && ["http:", "https:"].includes(url.protocol) ? url.href : null;
  }

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  // The fields `url` and `image` make a link and a picture. All others are shown as text.
  function card({ item, fields: { url, image, ...texts } = {} }) {
    const [href, src] = [url, image].map(webAddress);
    const lines = Object.entries(Object.keys(texts).length ? texts : { id: item })
      .map(([name, value]) => element("span", { className: `palate-${name}` }, [value].flat().join(", ")));
    return element(href ? "a" : "button", { className: "palate-item", ...(href ? { href } : { type: "button" }) },
      ...(src ? [element("img", { src, alt: "", loading: "lazy" })] : []), ...lines);
  }

  // One slate on the page. It reports how far down it was seen, once it is replaced or the page is left.
  class Shown {
    #seen = 0;
    #reported = 0;

    constructor(palate, slate, cards) {
      Object.assign(this, { palate, slate });
      this.observer = new IntersectionObserver(changes => {
        for (const { target, intersectionRatio } of changes) {
          if (intersectionRatio >= 0.5) this.#seen = Math.max(this.#seen, cards.indexOf(target) + 1);
        }
      }, { threshold: 0.5 });
      cards.forEach((card, at) => {
        this.observer.observe(card);
        const clicked = event => event.button < 2 && !event.target.closest("[data-palate-ignore]")
          && palate.click(slate, slate.items[at].item).catch(() => {});
        for (const kind of ["click", "auxclick"]) card.addEventListener(kind, clicked, { capture: true });
      });
    }

    report() {
      if (this.#seen <= this.#reported || !this.slate.slate) return;
      this.#reported = this.#seen;
      this.palate.call("feedback", { slate: this.slate.slate, seen: this.#seen }).catch(() => {});
    }
  }

  class Palate {
    #key; #url; #user; #token; #lastToken;
    #shelves = new Map();  // by element: its pages, how to draw an item, and its latest request
    #writes = Promise.resolve();

    // `user` and `token` are for a page whose user is signed in. `token` may be a function that gives one.
    constructor({ key, url = SERVICE, user, token } = {}) {
      [this.#key, this.#url] = [key, `${url}`.replace(/\/?$/, "/")];
      if (user !== undefined && user !== null) this.signIn(user, token).catch(console.error);
      const report = () => this.#shelves.forEach(shelf => shelf.pages.forEach(page => page.report()));
      addEventListener("pagehide", report);
      document.addEventListener("visibilitychange", () => document.hidden && report());
    }

    get user() {
      return this.#user ?? stored(VISITOR) ?? store(VISITOR, `visitor-${randomHex()}`);
    }

    async call(route, body) {
      // Feedback has no headers, which would need a preflight: a browser drops that when the page is being left.
      const url = new URL(`v1/${route}`, this.#url), isFeedback = route === "feedback";
      const headers = isFeedback ? {} : { "Content-Type": "application/json" };
      if (this.#key && isFeedback) url.searchParams.set("key", this.#key);
      else if (this.#key) headers.Authorization = `Bearer ${this.#key}`;
      // Nor can such a page wait for a new token, so its feedback has the last one.
      const mayWait = !(isFeedback && this.#lastToken);
      if (this.#token && mayWait) this.#lastToken = typeof this.#token === "function" ? await this.#token() : this.#token;
      if (this.#lastToken && !isFeedback) headers["Palate-Token"] = this.#lastToken;
      const text = JSON.stringify(isFeedback ? { ...body, token: this.#lastToken } : body), keepalive = (isFeedback || route === "events") && text.length < 8000;
      const response = await fetch(url, { method: "POST", headers, body: text, keepalive });
      const answer = await response.json().catch(() => ({ error: `The service answered ${response.status}.` }));
      if (answer.field === "Palate-Token" && !mayWait && typeof this.#token === "function") {
        this.#lastToken = undefined;
        return this.call(route, body);
      }
      if (answer.error) throw Object.assign(new Error(answer.error), { status: response.status, field: answer.field });
      return answer;
    }

    // A list waits for the writes before it, so that it reflects them.
    #write(sent) {
      this.#writes = Promise.allSettled([this.#writes, sent]);
      return sent;
    }

    async recommend(request = {}) {
      await this.#writes;
      return this.call("recommend", { user: this.user, ...request });
    }

    // `request` is as for /v1/recommend. Its `card` makes an item's element, in place of the plain one.
    // It gives the slate, or null if a later call for the same element has overtaken it.
    async show(container, { card, ...request } = {}) {
      const shelf = this.#shelf(container), turn = shelf.turn = {};
      const slate = await this.recommend(request);
      return shelf.turn === turn ? this.render(container, slate, card) : null;
    }

    // Fill several elements at once, with no item twice. Each shelf is a request with its `element`, and maybe its `card`.
    async page(shelves, common = {}) {
      const turns = shelves.map(({ element }) => this.#shelf(element).turn = {});
      await this.#writes;
      const answer = await this.call("page", { user: this.user, ...common, shelves: shelves.map(({ element, card, ...request }) => request) });
      return shelves.map(({ element, card }, at) => this.#shelf(element).turn === turns[at] ? this.render(element, answer.shelves[at], card) : null);
    }

    // Add the next page of what `show` put there.
    async more(container) {
      const shelf = this.#shelf(container), last = shelf.pages.at(-1);
      if (!last.slate.slate) throw new Error("That list has no slate, and so no next page. Show it again.");
      const slate = await this.recommend({ after: last.slate.slate });
      return shelf.pages.at(-1) === last ? this.#append(container, slate) : null;
    }

    render(container, slate, makeCard = card) {
      const shelf = this.#shelf(container);
      for (const page of shelf.pages.splice(0)) {
        page.report();
        page.observer.disconnect();
      }
      shelf.card = makeCard;
      container.replaceChildren();
      return this.#append(container, slate);
    }

    #shelf(container) {
      if (!this.#shelves.has(container)) this.#shelves.set(container, { pages: [] });
      return this.#shelves.get(container);
    }

    #append(container, slate) {
      const shelf = this.#shelf(container), cards = slate.items.map(entry => shelf.card(entry));
      shelf.pages.push(new Shown(this, slate, cards));
      container.append(...cards);
      return slate;
    }

    // A list has no slate if the store could not be written. Its click is then an event like any other.
    click(slate, item) {
      if (!slate.slate) return this.record(item);
      store(CLICKS, [...(stored(CLICKS) ?? []), [item, slate.slate]].slice(-CLICKS_KEPT));
      return this.#write(this.call("feedback", { slate: slate.slate, clicked: [item] }));
    }

    // `details` are as for /v1/events. A click or a rating is feedback to the list in which its item was last clicked.
    record(item, details = {}) {
      const slate = new Map(stored(CLICKS)).get(`${item}`);
      const send = more => this.call("events", { events: [{ id, user, item, ...more, ...details }] });
      const id = randomHex(), user = this.user;
      return this.#write(send({ slate }).catch(error => error.status === 404 ? send() : Promise.reject(error)));
    }

    // What the visitor did becomes the user's. If that fails, the next sign-in tries again.
    signIn(user, token) {
      if (["", "undefined", "null", "NaN"].includes(`${user}`)) return Promise.reject(new Error(`signIn needs the user's id, not "${user}".`));
      if (!token) return Promise.reject(new Error("signIn needs the user's token, which your server makes."));
      const visitor = stored(VISITOR);
      [this.#user, this.#token, this.#lastToken] = [`${user}`, token, undefined];
      if (!visitor) return Promise.resolve();
      const forget = () => store(VISITOR, null);
      const failed = error => error.field === "visitor" ? forget() : Promise.reject(error);
      return this.#write(this.#writes.then(() => this.call("merge", { visitor, user: this.#user })).then(forget, failed));
    }

    // Whoever uses this browser next is a new visitor.
    signOut() {
      this.#user = this.#token = this.#lastToken = undefined;
      for (const name of [VISITOR, CLICKS]) store(name, null);
    }
  }

  window.Palate = Palate;
})();
