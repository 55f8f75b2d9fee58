import { Outcome, useActions } from "../lib/acting.js";
import { api } from "../lib/api.js";
import { guard, draft, useDraft } from "../lib/drafts.js";
import { count, counted, moment } from "../lib/format.js";
import { useLoaded, whenLoaded } from "../lib/loading.js";
import { href } from "../lib/routes.js";
import { h, useState } from "../lib/view.js";
import { badge, bound, code, field, heading, link, select, table, warning } from "../parts/basics.js";
import { release } from "../parts/claims.js";

const MAX_CHANGES_SHOWN = 200;
const TONES = { allow: "good", ask: "warn", deny: "bad" };
const RANGES = [
  ["", "All that is kept"],
  ["86400", "The last 24 hours"],
  ["3600", "The last hour"],
];
const action = (name) => badge(name, TONES[name]);

guard(() => draft("rules").get() !== null);

// JSON's values are YAML's too.
function asYaml({ default: usual, rules = [], once = [] }) {
  const value = (one) =>
    typeof one === "string" && /^[a-z_]+$/.test(one) && !/^(true|false|null)$/.test(one)
      ? one
      : JSON.stringify(one);
  const line = (rule) =>
    `    - {${Object.entries(rule)
      .map(([name, one]) => `${name}: ${value(one)}`)
      .join(", ")}}\n`;
  const limits = once.length ? `  once:\n${once.map(line).join("")}` : "";
  return `permissions:\n  default: ${usual}\n  rules:\n${rules.map(line).join("")}${limits}`;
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
      actions.button("Release the claim", () => release({ tool, per, value: typed(value.trim()) }), ".primary"),
    ),
    h(Outcome, { of: actions }),
  );
}

function report({ checked, changed, left_out }) {
  const total = changed.length + left_out;
  const row = (change, at) => ({
    key: at,
    cells: [
      link(href("runs", change.run), moment(change.time)),
      [h("code", change.tool), h("small", change.user)],
      code(JSON.stringify(change.arguments)),
      action(change.was),
      action(change.now),
      [change.rule ?? "the default", h("small", change.reason)],
    ],
  });
  return h(
    ".stack",
    h(
      `p.notice.${total ? "warn" : "good"}`,
      `Of ${counted(checked, "recorded call")}, ${total ? count(total) : "none"} would change.`,
      left_out > 0 && ` The oldest ${changed.length} are shown.`,
    ),
    total > 0 && table(["Time", "Tool", "Arguments", "Was", "Would be", "By"], changed.map(row)),
  );
}

function Draft({ current }) {
  const [edited, setEdited] = useDraft("rules");
  const [range, setRange] = useState("");
  const text = edited?.text ?? current;
  const actions = useActions([text, range]);
  const edit = (next) => setEdited(next === current ? null : { text: next, base: edited?.base ?? current });
  const replay = async () =>
    report(
      await api("POST", "admin/replay", {
        permissions: text,
        since: range ? Date.now() / 1000 - range : null,
        limit: MAX_CHANGES_SHOWN,
      }),
    );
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
