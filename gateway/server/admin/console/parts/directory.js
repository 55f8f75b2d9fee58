// The names that several screens suggest.

import { SELDOM, useLoaded } from "../lib/loading.js";

const A_MINUTE = 60_000; // the upstreams are asked each time

export const SOURCES = {
  builtin: "Built-in",
  python: "Python",
  mcp: "MCP",
  http: "HTTP",
  openapi: "OpenAPI",
};

export const useSetup = () => useLoaded("admin/setup", SELDOM);
export const useHealth = () => useLoaded("admin/servers?tools=false");
export const useServers = () => useLoaded("admin/servers", SELDOM);
export const useKeyNames = () => ["admin", ...(useSetup().data?.keys.map(({ name }) => name) ?? [])];
export const useAgentIds = () => useLoaded("v1/config/agents", SELDOM).data?.data.map(({ id }) => id) ?? [];

// Agents come first.
export const useModelIds = () => useLoaded("admin/v1/models", A_MINUTE).data?.data.map(({ id }) => id) ?? [];

export const toolsOf = (servers) =>
  servers.flatMap((server) => server.tools.map((tool) => ({ ...tool, server })));

export function isFound(tool, { search = "", server = "", source = "", label = "" }) {
  const text = `${tool.server.name}/${tool.name} ${tool.description}`.toLowerCase();
  const hasWords = search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
  const isOfTheKind = ["", tool.server.type].includes(source) && ["", tool.label].includes(label);
  return hasWords && ["", tool.server.name].includes(server) && isOfTheKind;
}
