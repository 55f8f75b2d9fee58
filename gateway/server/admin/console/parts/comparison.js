// Two versions of something side by side, with the lines that differ marked.
import { visible } from "../lib/format.js";
import { h } from "../lib/view.js";
import { diffArrays } from "../vendor/diff.js";

const PATIENCE = 500; // milliseconds, after which all the lines count as different

const linesOf = (value) => (value == null ? [] : visible(value).split("\n"));

function side(label, changes) {
  const tagOf = ({ added, removed }) => (added ? "ins" : removed ? "del" : "span");
  const lines = changes.flatMap((change) => change.value.map((line) => h(tagOf(change), `${line}\n`)));
  return h(
    "",
    h(".label", label),
    lines.length ? h("pre", { tabIndex: 0 }, lines) : h("p.muted", "There is none."),
  );
}

export function comparison(before, after, [first, second] = ["Before", "After"]) {
  const [old, fresh] = [linesOf(before), linesOf(after)];
  const changes = diffArrays(old, fresh, { timeout: PATIENCE }) ?? [
    { removed: true, value: old },
    { added: true, value: fresh },
  ];
  return h(
    ".sides.comparison",
    side(
      first,
      changes.filter(({ added }) => !added),
    ),
    side(
      second,
      changes.filter(({ removed }) => !removed),
    ),
  );
}
