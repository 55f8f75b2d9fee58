// One agent's form. Its draft is the agent as the person saw it, `base`, and the fields that they changed.

import { Outcome, useActions } from "../../lib/acting.js";
import { api } from "../../lib/api.js";
import { draft as draftNamed, useDraft } from "../../lib/drafts.js";
import { counted, listed } from "../../lib/format.js";
import { refreshAll } from "../../lib/loading.js";
import { go, href } from "../../lib/routes.js";
import { h, useEffect, useRef } from "../../lib/view.js";
import {
  badge,
  bound,
  choice,
  field,
  Paged,
  Problem,
  suggestions,
  warning,
  withNames,
} from "../../parts/basics.js";
import { comparison } from "../../parts/comparison.js";
import { useAgentIds, useModelIds } from "../../parts/directory.js";
import { ToolPicker } from "./tool_picker.js";

const NEW = { id: "", model_id: "", system_prompt: "", allowed_tools: null, excluded_tools: [], plugins: [] };
const LABELS = {
  id: "Id",
  model_id: "Model",
  system_prompt: "System prompt",
  allowed_tools: "Tools",
  excluded_tools: "Excluded tools",
  plugins: "Plugins",
};

export const draftName = (id) => `agent:${id}`;

const settingsOf = (agent) =>
  agent && Object.fromEntries(Object.keys(NEW).map((name) => [name, agent[name]]));
const inOurWords = (error) => error.replace(/^`(\w+)`/, (quoted, name) => LABELS[name] ?? quoted);
const pathOf = (id) => `v1/config/agents/${encodeURIComponent(id)}`;
const onlyOver = (seen) => ({
  headers: seen ? { "If-Match": `"${seen.version}"` } : { "If-None-Match": "*" },
});

function findings({ errors, warnings = [], tools }) {
  if (errors.length) return errors.map((error) => h(Problem, `${inOurWords(error)}.`));
  return h(
    ".stack",
    warnings.map((text) => warning(withNames(text))),
    h("p", `${warnings.length ? "As it is" : "Valid"}: it offers ${counted(tools.length, "tool")}.`),
    h(".badges", h(Paged, { items: tools, show: (name) => badge(name) })),
  );
}

function removal(agent, keys) {
  if (agent.in_file)
    return [
      "Go back to the file's",
      `Drop the stored settings of ${agent.id}, and use the file's again?`,
      `${agent.id} is the file's again.`,
    ];
  const needing = keys.filter((key) => key.agents?.includes(agent.id)).map(({ name }) => name);
  const harm = needing.length
    ? ` These keys name it, and their clients will be refused: ${needing.join(", ")}.`
    : "";
  return ["Delete", `Delete ${agent.id} for good?${harm}`, `${agent.id} was deleted.`];
}

export function Editor({ id, agent, servers, keys, said, setNotice, isChosen }) {
  const [draft, setDraft] = useDraft(draftName(id));
  const base = draft ? draft.base : agent;
  const form = {
    ...NEW,
    ...settingsOf(base),
    excluded: base?.excluded_tools.join(", ") ?? "",
    ...draft?.changes,
  };
  const set = (name) => (value) => {
    setNotice(null);
    setDraft({ base, changes: { ...draft?.changes, [name]: value } });
  };
  const settings = {
    ...settingsOf(form),
    id: id || form.id.trim(),
    model_id: form.model_id.trim(),
    excluded_tools: listed(form.excluded),
  };
  const isStale = base?.version !== agent?.version;
  const actions = useActions([settings, base?.version]);
  const top = useRef();
  useEffect(
    () => void (isChosen && top.current.closest("form").scrollIntoView({ block: "nearest" })),
    [isChosen],
  );
  const agentIds = useAgentIds();

  // What was typed meanwhile stays, as a draft on top of the saved agent. Whoever has moved on stays there.
  async function finish(from, address, text, saved) {
    await refreshAll();
    const latest = draftNamed(draftName(id)).get();
    setDraft(null);
    if (saved && latest && latest !== draft) {
      draftNamed(draftName(saved.id)).set({ base: saved, changes: latest.changes });
    }
    if (location.hash !== from) return;
    setNotice({ at: address, text });
    go(address, { replace: true });
  }
  const validate = () => api("POST", "v1/config/agents/validate", settings);
  async function save() {
    if (isStale) throw new Error("Not saved: the agent has been changed elsewhere. See above.");
    const from = location.hash;
    const found = await validate();
    if (!found.valid || (found.warnings && !confirm(`${found.warnings.join("\n")}\nSave all the same?`))) {
      return [h(Problem, "Not saved."), findings(found)];
    }
    const saved = await api("PUT", `${pathOf(settings.id)}?versions=true`, settings, onlyOver(base)).catch(
      (error) => {
        throw error.status === 412 && !id
          ? new Error(`Not saved: there is an agent \`${settings.id}\` already. Choose another id.`)
          : error;
      },
    );
    await finish(from, href("agents", settings.id), "Saved. It applies from the next run.", saved);
  }
  function removeButton() {
    const [label, question, done] = removal(agent, keys);
    const remove = async () => {
      if (!confirm(question)) return;
      const from = location.hash;
      await api("DELETE", pathOf(id), undefined, onlyOver(agent));
      await finish(from, href("agents", agent.in_file ? id : ""), done);
    };
    return actions.button(label, remove, agent.in_file ? "" : ".danger");
  }
  const toggle = (name) => () =>
    set("plugins")(
      form.plugins.includes(name) ? form.plugins.filter((one) => one !== name) : [...form.plugins, name],
    );
  const plugins = [
    ...new Set([...servers.filter((server) => server.plugin).map(({ name }) => name), ...form.plugins]),
  ];
  const keepEdits = () => setDraft({ base: agent, changes: agent ? draft.changes : form });
  const discard = () => confirm("Discard your edits?") && setDraft(null);

  return h(
    "form.card.stack",
    h("h2", { ref: top }, id || "New agent", draft && badge("unsaved", "warn")),
    isStale &&
      h(
        ".stack",
        warning(`This agent was ${agent ? "changed" : "deleted"} elsewhere after you began to edit it.`),
        comparison(settingsOf(base), settingsOf(agent), ["As you saw it", "Now"]),
        h(".row", h("button", { type: "button", onClick: keepEdits }, "Keep my edits on top of that")),
      ),
    h(
      ".fields",
      !id && field(LABELS.id, h("input", { required: true, ...bound(form.id, set("id")) })),
      field(
        LABELS.model_id,
        h("input", { required: true, list: "models", ...bound(form.model_id, set("model_id")) }),
      ),
    ),
    suggestions(
      "models",
      useModelIds().filter((model) => !agentIds.includes(model)),
    ),
    field(
      LABELS.system_prompt,
      h("textarea", { rows: 3, ...bound(form.system_prompt, set("system_prompt")) }),
    ),
    h(ToolPicker, { servers, agent: settings, setAllowed: set("allowed_tools") }),
    field(
      LABELS.excluded_tools,
      h("input", bound(form.excluded, set("excluded"))),
      "Patterns, with commas between. They win over any selection.",
    ),
    plugins.length > 0 &&
      h(
        "fieldset",
        h("legend", LABELS.plugins),
        h(
          ".row",
          plugins.map((name) =>
            choice({ type: "checkbox", checked: form.plugins.includes(name), onChange: toggle(name) }, name),
          ),
        ),
      ),
    h(
      ".row",
      actions.button("Save", save, ".primary"),
      actions.button("Validate", async () => findings(await validate())),
      draft && h("button", { type: "button", onClick: discard }, "Discard edits"),
      agent?.source === "store" && removeButton(),
    ),
    h(Outcome, { of: actions.result || actions.error || actions.busy || draft ? actions : { result: said } }),
  );
}
