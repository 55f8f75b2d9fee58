// One tool: what it is, what the rules would do with a call of it, and a real call.

import { Outcome, useActions } from "../../lib/acting.js";
import { accepted, api, parse, send } from "../../lib/api.js";
import { useDraft } from "../../lib/drafts.js";
import { listed, visible } from "../../lib/format.js";
import { OFTEN, useLoaded, whenLoaded } from "../../lib/loading.js";
import { href } from "../../lib/routes.js";
import { h } from "../../lib/view.js";
import {
  badge,
  bound,
  choice,
  code,
  facts,
  field,
  link,
  Problem,
  select,
  warning,
  withNames,
} from "../../parts/basics.js";
import { FollowedCall } from "../../parts/call.js";
import { release } from "../../parts/claims.js";
import { SOURCES, useAgentIds, useKeyNames } from "../../parts/directory.js";
import { LABELS, labelsOf } from "../../parts/labels.js";

const BLANKS = { string: "", integer: 0, number: 0, boolean: false, array: [], object: {} };

function example({ required, properties }) {
  const names = Array.isArray(required) ? required : [];
  return JSON.stringify(
    Object.fromEntries(names.map((name) => [name, BLANKS[properties?.[name]?.type] ?? null])),
    null,
    2,
  );
}

function argumentsIn(text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`The arguments are not valid JSON: ${error.message}`);
  }
}

function verdict({ action, approver, rule, reason, agent, once }, actions) {
  const isClaimed = once.some(({ claimed }) => claimed);
  const verdicts = {
    allow: badge("allowed", "good"),
    ask: badge(`asks the ${approver}`, "warn"),
    deny: badge("denied", "bad"),
  };
  const limit = ({ tool, per, value, claimed }) =>
    claimed
      ? h(
          ".row",
          warning(`It runs once per ${per}, and has run for ${JSON.stringify(value)}.`),
          actions.button("Release the claim", () => release({ tool, per, value })),
        )
      : h(
          "p.muted",
          `It runs once per ${per}. ${claimed === null ? "The store can't say whether this one has." : "This one has not run."}`,
        );
  return h(
    ".stack",
    h("p.row", isClaimed ? badge("denied", "bad") : verdicts[action], !isClaimed && reason),
    facts({
      Rule: rule ?? (action === "allow" && !isClaimed && "None matches, so the default holds."),
      "As the agent": agent,
    }),
    once.map(limit),
  );
}

// It is asked again and again, since the rules and the claims can change while it is shown.
function Verdict({ question, first }) {
  const { data = first, error } = useLoaded("admin/explain", OFTEN, question);
  const releasing = useActions();
  return [
    whenLoaded({ data, error }, (answer) => verdict(answer, releasing)),
    releasing.error && h(Problem, releasing.error.message),
  ];
}

async function run(name, text) {
  argumentsIn(text);
  const response = await send("POST", `admin/v1/tools/${encodeURIComponent(name)}`, text);
  const id = response.headers.get("x-gateway-run-id");
  const [call] = (await api("GET", `admin/runs/${id}`).catch(() => null))?.calls ?? [];
  if (call) return h(".stack", h(FollowedCall, { call }), link(href("runs", id), "Open run"));
  return code(await (await accepted(response)).text()); // it is not on record, as when the store is down
}

export function Tool({ tool, health }) {
  const [draft, setDraft] = useDraft(`tool:${tool.name}`);
  const trial = {
    text: example(tool.parameters),
    key: "admin",
    agent: "",
    user: "",
    groups: "",
    called: "",
    untrusted: false,
    ...draft,
  };
  const set = (name) => (value) => setDraft({ ...trial, [name]: value });
  // A call's result stays when the arguments change, since it shows its own.
  const [asking, running] = [useActions(trial), useActions(null, `call:${tool.name}`)];
  async function explain() {
    const { key, agent, user, groups, called, untrusted, text } = trial;
    const facts = {
      key,
      agent,
      user: user.trim(),
      groups: listed(groups),
      called: listed(called),
      untrusted,
    };
    const question = { tool: tool.name, arguments: argumentsIn(text), ...facts };
    return h(Verdict, { question, first: await api("POST", "admin/explain", question) });
  }
  const typed = (label, name, hint) => field(label, h("input", bound(trial[name], set(name))), hint);
  const named = (names) => names.map((name) => [name, name]);
  return [
    h(
      "section.card.stack",
      h("h2", h("code", tool.name), labelsOf(tool)),
      health?.up === false &&
        h(Problem, `Its server is down: ${health.last_error ?? "it has not been tried yet"}`),
      h("p.prose", visible(tool.description)),
      facts({
        Server: `${tool.server.name} (${SOURCES[tool.server.type]})`,
        Permission: tool.permission,
        Targets: tool.targets.join(", "),
        "Set by the gateway": tool.bound.join(", "),
        Use: link(href("runs", "", { tool: tool.name }), "Its runs"),
      }),
      h("p.muted", withNames(LABELS[tool.label][2])),
      h("details", h("summary", "Schema"), code(tool.parameters)),
      field(
        "Arguments",
        h("textarea.code", { rows: 5, spellcheck: false, ...bound(trial.text, set("text")) }),
      ),
    ),
    h(
      ".sides",
      h(
        "form.card.stack",
        h("h2", "Ask the rules"),
        h(
          ".fields",
          field("Key", select(trial.key, set("key"), named(useKeyNames()))),
          field("Agent", select(trial.agent, set("agent"), [["", "None"], ...named(useAgentIds())])),
          typed("User", "user"),
          typed("Groups", "groups"),
        ),
        typed(
          "Tools called earlier",
          "called",
          "Lists have commas between. Nothing runs, and quotas are not looked at.",
        ),
        choice(
          { type: "checkbox", checked: trial.untrusted, onChange: () => set("untrusted")(!trial.untrusted) },
          "The model has read an untrusted result",
        ),
        h(".row", asking.button("Would this be allowed?", explain, ".primary")),
        h(Outcome, { of: asking }),
      ),
      h(
        "section.card.stack",
        h("h2", "Make the call"),
        h("p.muted", "A real call, as the key admin, under the real rules."),
        h(
          ".row",
          running.button("Run it", () => run(tool.name, trial.text)),
        ),
        h(Outcome, { of: running }),
      ),
    ),
  ];
}
