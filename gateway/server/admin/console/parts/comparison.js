// Two versions of something side by side, with the lines that only one of them has marked.

import { visible } from "../lib/format.js";
import { h } from "../lib/view.js";

const linesOf = (value) => (value == null ? [] : visible(value).split("\n"));

function side(label, lines, others, tag) {
  const shared = new Set(others);
  const marked = lines.map((line) => h(shared.has(line) ? "span" : tag, line + "\n"));
  return h(
    "",
    h(".label", label),
    lines.length ? h("pre", { tabIndex: 0 }, marked) : h("p.muted", "There is none."),
  );
}

export function comparison(before, after, [first, second] = ["Before", "After"]) {
  const [old, fresh] = [linesOf(before), linesOf(after)];
  return h(".sides.comparison", side(first, old, fresh, "del"), side(second, fresh, old, "ins"));
}
