// Talking to the service: reading, polling, and changes that the operator confirms.

import { $, notify } from "./common.js";

const READ_SECONDS = 8, CHANGE_SECONDS = 300, POLL_SECONDS = 3, SLOW_SECONDS = 5;

// A page opened as user:key@host may not fetch an address that still holds them.
export const base = new URL(".", location.origin + location.pathname).href;

export const explain = error => error instanceof TypeError || error.name === "TimeoutError" ? "The service does not answer." : error.message;

export async function call(path, { method = "GET", body, key, seconds = READ_SECONDS } = {}) {
  // A header holds bytes, and the service reads a key's as UTF-8.
  const headers = key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
  const response = await fetch(base + path, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(1e3 * seconds) });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.error ?? `The service cannot be reached (${response.status}).`), { status: response.status });
}

// A browser resends its sign-in to any page that asks, so that only reads. All else needs the key itself, which is kept until the page closes.
let adminKey = "";
const needsKey = () => "keyed" in document.body.dataset && !adminKey;

function agrees({ question, consequence = "", action }) {
  $("question").textContent = question;
  $("consequence").textContent = consequence;
  $("agree").textContent = action;
  $("key").required = needsKey();
  $("key-field").hidden = !needsKey();
  $("confirmation").returnValue = "";
  $("confirmation").showModal();
  return new Promise(resolve => $("confirmation").onclose = () => {
    if ($("confirmation").returnValue) adminKey ||= $("key").value.trim();
    $("key").value = "";
    resolve(!!$("confirmation").returnValue);
  });
}

// Meanwhile the page takes no other change, and says so.
async function whileBusy(change) {
  const say = text => Object.assign($("busy"), { textContent: text, hidden: !text });
  const timer = setTimeout(say, 1e3 * SLOW_SECONDS, "The service has not answered yet. The change may still take effect, so do not repeat it.");
  const parts = document.querySelectorAll("main > :not(#notices)"), focused = document.activeElement;
  say("Working…");
  for (const part of parts) part.inert = true;
  try {
    return await change();
  } finally {
    clearTimeout(timer);
    say("");
    for (const part of parts) part.inert = false;
    focused?.focus();
  }
}

// With a `question`, it asks first. It gives null if the operator cancels.
export async function send(method, path, body, asking) {
  if ((asking || needsKey()) && !await agrees(asking ?? { question: "This needs the admin key", action: "Continue" })) return null;
  try {
    return await whileBusy(() => call(path, { method, body, key: adminKey, seconds: CHANGE_SECONDS }));
  } catch (error) {
    if (![401, 403].includes(error.status) || !adminKey) throw error;
    adminKey = "";
    throw new Error("That is not the admin key. Nothing was changed.");
  }
}

// A handler for a form or a button, which shows its error beside it.
export const attempt = step => async event => {
  event.preventDefault();
  const place = event.currentTarget.closest("form") ?? event.currentTarget.closest("section, main > *");
  delete place.dataset.error;
  try {
    await step(event);
  } catch (error) {
    place.dataset.error = explain(error);
    place.scrollIntoView({ block: "end" });
  }
};

// Of the loads given to the returned function, only the last to start is shown.
export function onlyLatest() {
  let latest = 0;
  return async (load, show, fail) => {
    const own = ++latest;
    await load().then(answer => own === latest && show(answer), error => own === latest && fail(error));
  };
}

// Show the answer of `path()`, or of each of several, now and every few seconds. `show` may return a notice. The returned function asks at once,
// and what the page shows is marked as stale until that is answered.
export function poll(path, show) {
  const latest = onlyLatest(), mark = isStale => document.body.classList.toggle("stale", isStale);
  let timer, answered;

  function refresh() {
    const again = () => { timer = setTimeout(refresh, 1e3 * POLL_SECONDS); };
    clearTimeout(timer);
    if (document.hidden) return;
    return latest(() => Promise.all([path()].flat().map(own => call(own))), answers => {
      again();
      answered = new Date();
      mark(false);
      notify(show(...answers) ?? "");
    }, error => {
      again();
      mark(true);
      notify(explain(error) + (answered ? ` These figures are stale: they are from ${answered.toLocaleTimeString("en")}.` : ""));
    });
  }

  document.addEventListener("visibilitychange", refresh);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
  refresh();
  return () => {
    mark(true);
    return refresh();
  };
}
