import { api, list, parse, send } from "./api.js";
import { badge, code, empty, field, fill, h, heading, options, problem, reporting } from "./dom.js";

export const SOURCES = {
  builtin: "Built-in",
  python: "Python",
  mcp: "MCP",
  http: "HTTP",
  openapi: "OpenAPI",
};
export const MAX_SHOWN = 200;
export const mentions = (tool, text) =>
  `${tool.name} ${tool.description}`.toLowerCase().includes(text.toLowerCase());

const TONES = { allow: "good", ask: "warn", deny: "bad" };
const BLANKS = { string: "", integer: 0, number: 0, boolean: false, array: [], object: {} };

function blankArguments({ properties = {}, required = [] }) {
  const pairs = required.map((name) => [name, BLANKS[properties[name]?.type] ?? null]);
  return JSON.stringify(Object.fromEntries(pairs), null, 2);
}

function workbench(tool, agents) {
  const input = h("textarea.code", { rows: 5, value: blankArguments(tool.parameters), spellcheck: false });
  const agent = h("select", options([["", "None"], ...agents.map(({ id }) => [id])]));
  const key = h("input", { placeholder: "None" });
  const result = h(".stack", { role: "status" });
  const explain = reporting(result, async () => {
    const asked = {
      tool: tool.name,
      arguments: parse(input.value || "{}"),
      agent: agent.value,
      key: key.value,
    };
    const { action, approver, rule, reason } = await api("POST", "admin/explain", asked);
    fill(
      result,
      h("p", badge(approver ? `ask the ${approver}` : action, TONES[action]), " ", reason),
      rule && code(rule),
    );
  });
  const run = reporting(result, async () => {
    const response = await send("POST", `admin/v1/tools/${tool.name}`, input.value);
    fill(result, h("p", badge(response.status, response.ok ? "good" : "bad")), code(await response.text()));
  });
  return h(
    ".card.stack.sticky",
    h("h2", h("code", tool.name), tool.read_only && badge("read-only")),
    h("p", tool.description),
    h("p.muted", `Permission: ${tool.permission}`),
    h(
      "details",
      h("summary", "Schema"),
      code(tool.parameters),
      tool.output_schema && [h("h3", "Output"), code(tool.output_schema)],
    ),
    field("Arguments", input),
    h(
      ".row",
      field("As agent", agent),
      field("As key", key),
      h("button", { onclick: explain }, "Would this be allowed?"),
    ),
    h(
      ".row",
      h("button.primary", { onclick: run }, "Run it"),
      h("small", "A real call, as the admin and with no agent."),
    ),
    result,
  );
}

function serverCard(server, text, pick) {
  const found = server.tools.filter((tool) => mentions(tool, text));
  if (text && !found.length) return null;
  const entry = (tool) => {
    const action = tool.permission.match(/\w+/)[0];
    const label = tool.permission.includes(";") ? `${action}, with rules` : action;
    return h(
      "button.entry",
      { onclick: (event) => pick(tool, event.currentTarget) },
      h("code", tool.name),
      badge(label, TONES[action]),
    );
  };
  const health = badge(server.up ? "up" : "down", server.up ? "good" : "bad");
  return h(
    "section.card.server",
    h("h2", server.name, h("span.muted", SOURCES[server.type], server.plugin && " plugin"), health),
    server.last_error &&
      (server.up ? h("small", `Last error: ${server.last_error}`) : problem(server.last_error)),
    server.problems.map((said) => h("small", said)),
    found.slice(0, MAX_SHOWN).map(entry),
    found.length > MAX_SHOWN && h("small", `${found.length - MAX_SHOWN} more. Search to find them.`),
  );
}

export async function tools() {
  let [servers, agents] = await Promise.all([list("admin/servers"), list("v1/config/agents")]);
  const [cards, status] = [h(".stack"), h("", { role: "status" })];
  const bench = h(
    "",
    empty("Pick a tool", "See its schema, try a call, or ask whether one would be allowed."),
  );
  const search = h("input", { type: "search", placeholder: "Search tools", ariaLabel: "Search tools" });
  const pick = (tool, button) => {
    for (const entry of cards.querySelectorAll(".entry"))
      entry.ariaCurrent = entry === button ? "true" : null;
    fill(bench, workbench(tool, agents)).querySelector("textarea").focus();
  };
  const show = () => {
    fill(
      cards,
      servers.toSorted((a, b) => a.up - b.up).map((server) => serverCard(server, search.value, pick)),
    );
    if (!cards.firstChild)
      fill(cards, empty("No tools", "Tool servers are listed in the configuration file."));
  };
  const reload = reporting(status, async () => {
    await api("POST", "admin/reload");
    servers = await list("admin/servers");
    fill(status, h("p.muted", "The file was reloaded."));
    show();
  });
  search.oninput = show;
  show();
  const controls = h(".row", search, h("button", { onclick: reload }, "Reload the file"));
  return [
    heading("Tools", "Each server's health, and what it offers.", controls),
    status,
    h(".split", cards, bench),
  ];
}
