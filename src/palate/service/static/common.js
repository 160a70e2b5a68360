// Everything that comes from the store enters the page through `el`, as text.

export const $ = id => document.getElementById(id);

export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export async function call(path, body) {
  // A page opened as user:key@host may not fetch an address that still holds them.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, body && { method: "POST", body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export function notify(text) {
  Object.assign($("notice"), { textContent: text, hidden: !text });
}

export const explain = error => error instanceof TypeError ? "The service does not answer." : error.message;

export function onChoice(group, chosen) {
  for (const button of group.children) {
    button.onclick = () => {
      for (const other of group.children) other.setAttribute("aria-pressed", other === button);
      chosen(button.value);
    };
  }
}

export const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const percent = share => Number.isFinite(share) ? `${number(100 * share, 1)}%` : "–";
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function table(headings, rows, empty) {
  if (!rows.length) return el("p", { className: "empty" }, empty);
  const line = (tag, cells) => el("tr", {}, ...cells.map(cell => el(tag, {}, cell)));
  return el("table", {}, line("th", headings), ...rows.map(row => line("td", row)));
}
