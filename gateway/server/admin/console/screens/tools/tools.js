import { Outcome, useActions } from "../../lib/acting.js";
import { api } from "../../lib/api.js";
import { counted } from "../../lib/format.js";
import { refreshAll, whenLoaded } from "../../lib/loading.js";
import { go, href } from "../../lib/routes.js";
import { h, useEffect } from "../../lib/view.js";
import { empty, heading, link, Paged } from "../../parts/basics.js";
import { isFound, toolsOf, useHealth, useServers } from "../../parts/directory.js";
import { labelsOf } from "../../parts/labels.js";
import { toolFilters } from "../../parts/tool_filters.js";
import { Server } from "./server.js";
import { Tool } from "./tool.js";

async function reload() {
  await api("POST", "admin/reload");
  return "The file was reloaded.";
}

function catalogue(servers, health, filters) {
  const all = toolsOf(servers);
  const found = all.filter((tool) => isFound(tool, filters));
  const entry = (tool) =>
    h(
      "li",
      { key: tool.name },
      h(
        "a.entry",
        { href: href("tools", tool.name, filters) },
        h("code", tool.name),
        h("span.muted.clipped", tool.description),
        h("span.badges", labelsOf(tool)),
        h("small", tool.server.name),
      ),
    );
  const unlabelled = all.filter(({ label }) => label === "unlabelled").length;
  const shown = health.filter(({ name }) => [undefined, name].includes(filters.server));
  return [
    h(
      ".servers",
      shown.map((server) => h(Server, { key: server.name, server })),
    ),
    unlabelled > 0 &&
      h(
        "p.notice.busy",
        "The guard knows nothing about the results of ",
        link(href("tools", "", { label: "unlabelled" }), counted(unlabelled, "tool")),
        ". Label them ",
        h("code", "trusted"),
        " or ",
        h("code", "untrusted"),
        " in the file.",
      ),
    toolFilters(servers, filters, (next) => go(href("tools", "", next), { replace: true })),
    found.length > 0 &&
      h(
        ".card.flush",
        h("p.label.padded", counted(found.length, "tool")),
        h("ul.entries", h(Paged, { items: found, show: entry, tag: "li" })),
      ),
    !found.length &&
      (all.length
        ? empty("No tool matches", "Try fewer words, or another server.")
        : empty("No tools yet", "List tool servers under ", h("code", "tool_servers"), " in the file.")),
  ];
}

function one(name, servers, health, filters) {
  const tool = toolsOf(servers).find((candidate) => candidate.name === name);
  return [
    h("p", link(href("tools", "", filters), "← All tools")),
    tool
      ? h(Tool, { key: name, tool, health: health.find((server) => server.name === tool.server.name) })
      : empty("There is no such tool", "It may have been removed, or be withheld."),
  ];
}

export function Tools({ id, query }) {
  const [servers, health] = [useServers(), useHealth()];
  const actions = useActions([id, query]);
  // The lists of tools are large, and are loaded again as soon as the health shows that they have changed.
  const counts = health.data?.data.map(({ name, tool_count }) => [name, tool_count]).join();
  useEffect(() => void (counts && refreshAll()), [counts]);
  return [
    heading("Tools", "Each server's health, and what it offers.", actions.button("Reload the file", reload)),
    h(Outcome, { of: actions }),
    whenLoaded([servers, health], ({ data }, now) =>
      id ? one(id, data, now.data, query) : catalogue(data, now.data, query),
    ),
  ];
}
