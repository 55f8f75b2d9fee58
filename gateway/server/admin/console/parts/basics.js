// The small parts that every screen is made of.

import { count, visible } from "../lib/format.js";
import { h, useState } from "../lib/view.js";

const SIGNS = { good: "✓", warn: "!", bad: "✕" }; // so that no tone is told by its colour alone
const A_PAGE = 100;

export const badge = (text, tone = "plain") =>
  h(`span.badge.${tone}`, SIGNS[tone] && h("b", { "aria-hidden": true }, SIGNS[tone]), text);

export const code = (value) => h("pre", { tabIndex: 0 }, visible(value));
export const empty = (title, ...text) => h(".empty", h("strong", title), h("p", text));
export const link = (address, ...content) => h("a", { href: address }, content);
export const warning = (...content) => h("p.notice.warn", content);

export const heading = (title, text, ...more) =>
  h("header.heading", h("", h("h1", title), text && h("p", text)), more);

export const field = (label, control, hint) =>
  h(".field", h("label", h("span", label), control), hint && h("small", hint));

// The properties that tie an input to a value.
export const bound = (value, set) => ({ value, onInput: (event) => set(event.target.value) });

export const choice = (properties, ...label) => h("label.choice", h("input", properties), label);

// `choices` maps each value to its label.
export const select = (value, set, choices) =>
  h(
    "select",
    bound(value, set),
    [...choices].map(([one, label]) => h("option", { value: one }, label)),
  );

export const suggestions = (id, values = []) =>
  h(
    "datalist",
    { id },
    values.map((value) => h("option", { value })),
  );

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("", h("dt", name), h("dd", value))),
  );
}

// A click anywhere in a row follows the row's first link, unless it is on a control or selects some text.
function openRow({ target, currentTarget }) {
  if (!target.closest("a, button") && getSelection().isCollapsed) currentTarget.querySelector("a").click();
}

// On a phone each row becomes a card, and each cell is labelled with its column.
export function table(columns, rows) {
  const row = ({ key, cells, opens }) =>
    h(
      opens ? "tr.opens" : "tr",
      { key, onClick: opens ? openRow : undefined },
      cells.map((cell, at) => h("td", { "data-column": columns[at] }, h("", cell))),
    );
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map((column) => h("th", column)),
      ),
    ),
    h("tbody", rows.map(row)),
  );
}

// The gateway puts names in backticks.
export const withNames = (message) =>
  visible(message)
    .split(/`([^`]*)`/)
    .map((piece, at) => (at % 2 ? h("code", piece) : piece));

export const Problem = ({ children }) => h("p.notice.bad", { role: "alert" }, withNames(String(children)));

// A long list, a page at a time, which says how much of it is shown.
export function Paged({ items, show, tag = "div", around = (page) => page }) {
  const [shown, setShown] = useState(A_PAGE);
  const more = h("button", { type: "button", onClick: () => setShown(shown + A_PAGE) }, "Show more");
  return [
    around(items.slice(0, shown).map(show)),
    items.length > shown &&
      h(`${tag}.row.more`, h("small", `${count(shown)} of ${count(items.length)}`), more),
  ];
}

// Its content is made only once it is opened, since it may be large.
export function Folded({ summary, show, startsOpen = false }) {
  const [isOpen, setOpen] = useState(startsOpen);
  const onToggle = (event) => setOpen(event.target.open);
  return h(
    "details.folded",
    { open: isOpen, onToggle },
    h("summary", summary),
    isOpen && h(".stack", show()),
  );
}
