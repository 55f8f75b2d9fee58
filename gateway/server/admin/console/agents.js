import { api, list } from "./api.js";
import { badge, empty, field, fill, h, heading, options, problem, reporting } from "./dom.js";
import { MAX_SHOWN, mentions, SOURCES } from "./tools.js";

const NEW = { id: "", model_id: "", system_prompt: "", allowed_tools: null, excluded_tools: [], plugins: [] };
const patterns = (input) =>
  input.value
    .split(",")
    .map((one) => one.trim())
    .filter(Boolean);
const choice = (properties, ...label) => h("label.choice", h("input", properties), label);

// A checklist over `server/name`, which stays the same if a tool's offered name changes.
function picker(servers, allowed) {
  const all = servers.flatMap((server) =>
    server.tools.map((tool) => ({
      ...tool,
      server,
      path: `${server.name}/${tool.own_name.replace(/[*?[]/g, "[$&]")}`,
    })),
  );
  const named = (pattern) => all.find((tool) => pattern === tool.path || pattern === tool.name);
  const picked = new Set(allowed.map((pattern) => named(pattern)?.path).filter(Boolean));
  const more = h("input", { value: allowed.filter((pattern) => !named(pattern)).join(", ") });
  const source = h("select", options([["", "All sources"], ...Object.entries(SOURCES)]));
  const search = h("input", { type: "search" });
  const rows = h(".checklist");
  const show = () => {
    const found = all.filter(
      (tool) => mentions(tool, search.value) && ["", tool.server.type].includes(source.value),
    );
    const row = ({ name, path, server }) => {
      const onchange = (event) => (event.target.checked ? picked.add(path) : picked.delete(path));
      const origin = h("span.muted", `${server.name} · ${SOURCES[server.type]}`);
      return choice({ type: "checkbox", checked: picked.has(path), onchange }, h("code", name), origin);
    };
    fill(rows, found.slice(0, MAX_SHOWN).map(row), !found.length && h("small", "No tool matches."));
  };
  source.onchange = search.oninput = show;
  search.onkeydown = (event) => event.key !== "Enter"; // which would save the form
  show();
  const filters = h(".row", field("Source", source), field("Search", search));
  const element = h(
    ".stack",
    filters,
    rows,
    field("And patterns", more, "Separated by commas, such as orders/*"),
  );
  return { element, value: () => [...picked, ...patterns(more)] };
}

function editor(agent, servers, saved) {
  const id = h("input", { value: agent.id, required: true, readOnly: Boolean(agent.id) });
  const model = h("input", { value: agent.model_id, required: true });
  const prompt = h("textarea", { value: agent.system_prompt, rows: 3 });
  const excluded = h("input", { value: agent.excluded_tools.join(", ") });
  const custom = picker(servers, agent.allowed_tools ?? []);
  custom.element.hidden = agent.allowed_tools === null;
  const mode = (label, all) =>
    choice(
      {
        type: "radio",
        name: "mode",
        checked: all === custom.element.hidden,
        onchange: () => (custom.element.hidden = all),
      },
      label,
    );
  const plugins = servers
    .filter((server) => server.plugin)
    .map(({ name }) =>
      choice({ type: "checkbox", name: "plugins", value: name, checked: agent.plugins.includes(name) }, name),
    );
  const result = h(".stack", { role: "status" });

  const draft = () => ({
    id: id.value,
    model_id: model.value,
    system_prompt: prompt.value,
    allowed_tools: custom.element.hidden ? null : custom.value(),
    excluded_tools: patterns(excluded),
    plugins: new FormData(form).getAll("plugins"),
  });
  const validate = async () => {
    const { valid, errors, tools } = await api("POST", "v1/config/agents/validate", draft());
    const names = h(
      ".badges",
      tools.slice(0, MAX_SHOWN).map((name) => badge(name)),
    );
    fill(result, errors.map(problem), valid && [h("p", `Valid. Tools offered: ${tools.length}`), names]);
    return valid;
  };
  const change = async (method, body) => {
    await api(method, `v1/config/agents/${encodeURIComponent(id.value)}`, body);
    await saved(id.value, body ? "Saved. It applies from the next run." : "The stored agent was removed.");
  };
  const remove = reporting(result, () => confirm(`Remove the stored agent ${agent.id}?`) && change("DELETE"));
  const form = h(
    "form.card.stack",
    { onsubmit: reporting(result, async () => (await validate()) && change("PUT", draft())) },
    h(".row.even", field("Id", id), field("Model", model)),
    field("System prompt", prompt),
    h(
      "fieldset",
      h("legend", "Tools"),
      h(".row", mode("All tools", true), mode("A custom selection", false)),
      custom.element,
    ),
    field("Excluded tools", excluded, "Patterns. These win over any selection."),
    plugins.length > 0 && h("fieldset", h("legend", "Plugins"), h(".row", plugins)),
    h(
      ".row",
      h("button.primary", "Save"),
      h("button", { type: "button", onclick: reporting(result, validate) }, "Validate"),
      agent.source === "store" && h("button.danger", { type: "button", onclick: remove }, "Remove"),
    ),
    result,
  );
  return form;
}

export async function agents() {
  const servers = await list("admin/servers");
  const [names, pane, status] = [h(".card.server"), h(""), h("p.muted", { role: "status" })];
  const show = async (wanted, said) => {
    const all = await list("v1/config/agents");
    const current = wanted === "" ? NEW : (all.find(({ id }) => id === wanted) ?? all[0] ?? NEW);
    const entry = (agent) =>
      h(
        "button.entry",
        { onclick: open(agent.id), ariaCurrent: agent === current ? "true" : null },
        agent.id,
        badge(agent.source),
      );
    fill(
      names,
      all.map(entry),
      !all.length && empty("No agents yet", "A client picks one by giving its id as the model."),
    );
    fill(pane, editor(current, servers, show));
    fill(status, said);
  };
  const open = (id) => reporting(pane, () => show(id).then(() => pane.querySelector("input").focus()));
  await show();
  const controls = h(".row", status, h("button", { onclick: open("") }, "New agent"));
  return [
    heading("Agents", "A model, a prompt and a set of tools. Saved ones override the file's.", controls),
    h(".split.narrow", names, pane),
  ];
}
