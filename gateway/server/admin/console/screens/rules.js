import { Outcome, useActions } from "../lib/acting.js";
import { api } from "../lib/api.js";
import { guard, draft, useDraft } from "../lib/drafts.js";
import { count, counted, moment } from "../lib/format.js";
import { useLoaded, whenLoaded } from "../lib/loading.js";
import { href } from "../lib/routes.js";
import { h, useState } from "../lib/view.js";
import {
  badge,
  bound,
  code,
  field,
  heading,
  link,
  Paged,
  select,
  table,
  warning,
  withNames,
} from "../parts/basics.js";
import { release } from "../parts/claims.js";

const CHANGES_AT_ONCE = 1000;
const TONES = { allow: "good", ask: "warn", deny: "bad" };
const RANGES = [
  ["", "All that is kept"],
  ["86400", "The last 24 hours"],
  ["3600", "The last hour"],
];
const action = (name) => badge(name, TONES[name]);

guard(() => draft("rules").get() !== null);

// JSON's values are YAML's too.
function asYaml({ default: usual, rules = [], once = [], bind = [] }) {
  const value = (one) =>
    typeof one === "string" && /^[a-z_]+$/.test(one) && !/^(true|false|null)$/.test(one)
      ? one
      : JSON.stringify(one);
  const line = (rule) =>
    `    - {${Object.entries(rule)
      .map(([name, one]) => `${name}: ${value(one)}`)
      .join(", ")}}\n`;
  const section = (name, listed) => (listed.length ? `  ${name}:\n${listed.map(line).join("")}` : "");
  return `permissions:\n  default: ${usual}\n  rules:\n${rules.map(line).join("")}${section("once", once)}${section("bind", bind)}`;
}

function inForce({ default: usual, rules = [] }) {
  const row = (rule, at) => ({
    key: at,
    cells: [
      `rules[${at}]`,
      h("code", rule.tool),
      rule.when ? h("code", rule.when) : "always",
      [
        action(rule.action),
        rule.approver &&
          h(
            "small",
            `${rule.approvers?.join(" or ") ?? `the ${rule.approver}`}${rule.wait === false ? ", without waiting" : ""}`,
          ),
      ],
      rule.reason,
    ],
  });
  return h(
    "section.card.flush",
    h(
      ".stack.padded",
      h("h2", "In force"),
      h(
        "p.muted",
        "Of the rules that match, deny beats ask beats allow. With none, the default is ",
        action(usual),
      ),
    ),
    rules.length > 0 && table(["Rule", "Tool", "When", "Action", "Reason"], rules.map(row)),
  );
}

// A rule's value may be a list or a map, which is typed as JSON.
function typed(text) {
  try {
    return /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

function Once({ rule: { tool, per } }) {
  const [value, setValue] = useState("");
  const actions = useActions(value);
  return h(
    "form.stack",
    h("p", h("code", tool), " runs once per ", h("code", per)),
    h(
      ".row",
      field("Value", h("input", { required: true, ...bound(value, setValue) })),
      actions.button(
        "Release the claim",
        () => release({ tool, per, value: typed(value.trim()) }),
        ".primary",
      ),
    ),
    h(Outcome, { of: actions }),
  );
}

// Green means that the draft was tried on something, changes nothing, and has no doubtful rule.
function report({ checked, changed, left_out, warnings = [] }, loadMore) {
  const total = changed.length + left_out;
  const tone = total || warnings.length ? "warn" : checked ? "good" : "plain";
  const asking = (approver, names) => approver && h("small", names?.join(" or ") ?? `the ${approver}`);
  const row = (change, at) => ({
    key: at,
    cells: [
      link(href("runs", change.run), moment(change.time)),
      [h("code", change.tool), h("small", change.user)],
      code(JSON.stringify(change.arguments)),
      [action(change.was), asking(change.was_approver)],
      [action(change.now), asking(change.approver, change.approvers)],
      [change.rule ?? "the default", h("small", change.reason)],
    ],
  });
  return h(
    ".stack",
    h(
      `p.notice.${tone}`,
      `Of ${counted(checked, "recorded call")}, ${total ? count(total) : "none"} would change.`,
    ),
    warnings.map((text) => warning(withNames(text))),
    total > 0 &&
      h(Paged, {
        items: changed,
        show: row,
        around: (rows) => table(["Time", "Tool", "Arguments", "Was", "Would be", "By"], rows),
      }),
    left_out > 0 && h(".row.more", h("small", `The oldest ${count(changed.length)} are loaded.`), loadMore),
  );
}

function Draft({ current }) {
  const [edited, setEdited] = useDraft("rules");
  const [chosen, setRange] = useDraft("range");
  const range = chosen ?? "";
  const text = edited?.text ?? current;
  const actions = useActions([text, range], "replay");
  const edit = (next) => setEdited(next === current ? null : { text: next, base: edited?.base ?? current });
  async function replay(since = range ? Date.now() / 1000 - range : null, earlier = []) {
    const asked = { permissions: text, since, limit: CHANGES_AT_ONCE, skip: earlier.length };
    const found = await api("POST", "admin/replay", asked);
    const changed = [...earlier, ...found.changed];
    return report(
      { ...found, changed },
      actions.button("Load the next", () => replay(since, changed)),
    );
  }
  const discard = () => confirm("Discard this draft?") && setEdited(null);
  const hint =
    "A replay makes no call and saves nothing. To put a draft in force, copy it into the gateway's file.";
  return h(
    "form.card.stack",
    h("h2", "Try a draft on the past", edited && badge("edited")),
    edited &&
      edited.base !== current &&
      warning("The rules in force have changed since this draft was begun."),
    field(
      "Draft",
      h("textarea.code", {
        rows: Math.min(text.split("\n").length + 2, 20),
        spellcheck: false,
        ...bound(text, edit),
      }),
      hint,
    ),
    h(
      ".row",
      field("Calls", select(range, setRange, RANGES)),
      actions.button("Replay", replay, ".primary"),
      edited && h("button", { type: "button", onClick: discard }, "Discard the draft"),
    ),
    h(Outcome, { of: actions }),
  );
}

export const Rules = () => [
  heading("Rules", "Which calls run.", link(href("runs", "", { api: "config" }), "Changes so far")),
  whenLoaded(useLoaded("admin/permissions"), (permissions) => [
    inForce(permissions),
    h(Draft, { current: asYaml(permissions) }),
    permissions.once &&
      h(
        "section.card.stack",
        h("h2", "Once"),
        permissions.once.map((rule) => h(Once, { key: JSON.stringify(rule), rule })),
      ),
  ]),
];
