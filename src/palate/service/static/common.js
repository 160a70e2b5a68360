// The parts of every page. Everything that comes from the store enters it through `el`, as text.

export const $ = id => document.getElementById(id);

export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function notify(text) {
  Object.assign($("notice"), { textContent: text, hidden: !text });
}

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
export const moment = time => new Date(time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

export function table(headings, rows, empty) {
  if (!rows.length) return el("p", { className: "empty" }, empty);
  const line = (tag, cells) => el("tr", {}, ...cells.map(cell => el(tag, {}, cell)));
  return el("table", {}, line("th", headings), ...rows.map(row => line("td", row)));
}

// An item's id, unless its title says the same.
export const idBeside = ({ item, label }) => el("small", {}, label && label !== item ? item : "");
export const itemLink = row => el("span", {}, el("a", { href: `lookups#${new URLSearchParams({ item: row.item })}` }, row.label || row.item), " ", idBeside(row));

// Give an element these children by changing only what differs, so that scrolling, focus and selected text stay.
export function update(parent, ...children) {
  const selection = getSelection();
  children.forEach((fresh, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old instanceof Text) {
      if (old.data !== fresh.data && (selection.isCollapsed || !selection.containsNode(old, true))) old.data = fresh.data;
    } else if (!old.matches(".chart")) {
      for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "data-error") old.removeAttribute(name);
      for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
      old.onclick = fresh.onclick;
      update(old, ...fresh.childNodes);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}
