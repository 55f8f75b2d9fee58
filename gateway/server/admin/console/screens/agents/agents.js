import { guard, namesOfDrafts } from "../../lib/drafts.js";
import { useLoaded, whenLoaded } from "../../lib/loading.js";
import { href } from "../../lib/routes.js";
import { h, useState } from "../../lib/view.js";
import { badge, empty, heading } from "../../parts/basics.js";
import { useServers, useSetup } from "../../parts/directory.js";
import { draftName, Editor } from "./editor.js";

guard(() => namesOfDrafts().some((name) => name.startsWith(draftName(""))));

export function Agents({ id, query }) {
  const [notice, setNotice] = useState(); // of a save or a removal that leads to another agent's page

  function show({ data: agents }, servers, { keys }) {
    const openId = "new" in query ? "" : id || (agents[0]?.id ?? "");
    const unsaved = namesOfDrafts();
    const entry = (agent) =>
      h(
        "li",
        h(
          "a.entry",
          { href: href("agents", agent.id), "aria-current": agent.id === openId ? "true" : undefined },
          agent.id,
          agent.id !== openId && unsaved.includes(draftName(agent.id))
            ? badge("unsaved", "warn")
            : badge(agent.source === "file" ? "file" : "stored"),
        ),
      );
    const agent = agents.find((one) => one.id === openId);
    const isKnown = agent || !openId || unsaved.includes(draftName(openId));
    const said = notice?.at === location.hash ? notice.text : null;
    return h(
      ".split",
      h(
        ".card.flush",
        agents.length
          ? h("ul.entries", agents.map(entry))
          : empty("No agents yet", "A client picks one by giving its id as the model."),
      ),
      isKnown
        ? h(Editor, {
            key: openId,
            id: openId,
            agent,
            servers: servers.data,
            keys,
            said,
            setNotice,
            isChosen: id || "new" in query,
          })
        : h(".card", empty("There is no such agent", "It may have been deleted.")),
    );
  }
  return [
    heading(
      "Agents",
      "A model, a prompt and a set of tools. Stored ones override the file's.",
      h("a.button", { href: href("agents", "", { new: 1 }) }, "New agent"),
    ),
    whenLoaded([useLoaded("v1/config/agents?versions=true"), useServers(), useSetup()], show),
  ];
}
