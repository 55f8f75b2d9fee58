// An agent's `allowed_tools`: ticks for single tools, and patterns for the rest.

import { api } from "../../lib/api.js";
import { listed } from "../../lib/format.js";
import { h, useEffect, useState } from "../../lib/view.js";
import { bound, choice, field, Paged } from "../../parts/basics.js";
import { isFound, toolsOf } from "../../parts/directory.js";
import { toolFilters } from "../../parts/tool_filters.js";

// `server/name` stays the same if a tool's offered name changes.
const pathOf = (tool) => `${tool.server.name}/${tool.own_name.replace(/[*?[]/g, "[$&]")}`;

// The gateway says which tools the patterns match, so that there is one meaning of a pattern.
function useMatched(patterns, servers, excluded_tools = []) {
  const [matched, setMatched] = useState(null);
  useEffect(() => {
    let isCurrent = true;
    const agent = {
      model_id: "any",
      allowed_tools: patterns,
      excluded_tools,
      plugins: servers.map(({ name }) => name),
    };
    const show = ({ tools }) => isCurrent && setMatched(new Set(tools));
    api("POST", "v1/config/agents/validate", agent).then(show, () => isCurrent && setMatched(null));
    return () => (isCurrent = false);
  }, [patterns?.join(), excluded_tools.join()]);
  return matched;
}

function Selection({ servers, agent, setAllowed }) {
  const allowed = agent.allowed_tools;
  const [filters, setFilters] = useState({});
  const [typed, setTyped] = useState(null); // the patterns as they are being typed
  const tools = toolsOf(servers);
  const single = new Set(tools.flatMap((tool) => [tool.name, pathOf(tool)]));
  const ticked = typed?.ticked ?? allowed.filter((one) => single.has(one));
  const patterns = allowed.filter((one) => !ticked.includes(one));
  const matched = useMatched(patterns, servers);
  const notExcluded = useMatched(null, servers, agent.excluded_tools);

  function obstacle(tool) {
    if (tool.server.plugin && !agent.plugins.includes(tool.server.name)) return "needs its plugin";
    return agent.excluded_tools.length > 0 && notExcluded && !notExcluded.has(tool.name) && "excluded";
  }

  function row(tool) {
    const names = [tool.name, pathOf(tool)];
    const others = allowed.filter((one) => !names.includes(one));
    const isTicked = others.length < allowed.length;
    const byPattern = matched?.has(tool.name) && !isTicked;
    const barred = obstacle(tool);
    const note = barred || (byPattern && "by a pattern");
    const onChange = () => setAllowed(isTicked ? others : [...allowed, pathOf(tool)]);
    const origin = h("small", tool.server.name, note && ` · ${note}`);
    return choice(
      {
        type: "checkbox",
        checked: Boolean(!barred && (isTicked || byPattern)),
        disabled: Boolean(note),
        onChange,
      },
      h("code", tool.name),
      origin,
    );
  }
  function type(text) {
    setTyped({ text, ticked });
    setAllowed([...ticked, ...listed(text)]);
  }
  const found = tools.filter((tool) => isFound(tool, filters));
  return [
    toolFilters(servers, filters, setFilters),
    h(
      ".checklist",
      { tabIndex: 0, role: "group", "aria-label": "Tools to offer" },
      h(Paged, { items: found, show: row }),
      !found.length && h("small", "No tool matches."),
    ),
    field(
      "And patterns",
      h("input", { onBlur: () => setTyped(null), ...bound(typed?.text ?? patterns.join(", "), type) }),
      "With commas between, such as orders/*",
    ),
  ];
}

export function ToolPicker({ servers, agent, setAllowed }) {
  const allowed = agent.allowed_tools;
  const [earlier, setEarlier] = useState([]); // so that a look at "All tools" loses no selection
  const mode = (label, checked, onChange) =>
    choice({ type: "radio", name: "mode", checked, onChange }, label);
  const chooseAll = () => {
    setEarlier(allowed);
    setAllowed(null);
  };
  return h(
    "fieldset",
    h("legend", "Tools"),
    h(
      ".row",
      mode("All tools", allowed === null, chooseAll),
      mode("A selection", allowed !== null, () => setAllowed(earlier)),
    ),
    allowed !== null && h(Selection, { servers, agent, setAllowed }),
  );
}
