// What needs an operator. "All is well" is said only when every source has just been read, and none objects.
import { count, counted } from "../lib/format.js";
import { useLoaded } from "../lib/loading.js";
import { href } from "../lib/routes.js";
import { h } from "../lib/view.js";
import { badge, link, withNames } from "../parts/basics.js";
import { useHealth } from "../parts/directory.js";

const item = (label, tone, text, detail) =>
  h("li", badge(label, tone), h("", text, detail && h("small.detail", withNames(detail))));

function ofServer({ name, up, needs_login, changed }) {
  const about = (text) => link(href("tools", "", { server: name }), text);
  return [
    needs_login && item("sign-in", "warn", about(`${name} needs an operator to sign in`)),
    !up && !needs_login && item("down", "bad", about(`${name} can't be used`)),
    changed.length > 0 &&
      item("changed", "warn", about(`${name} has ${counted(changed.length, "tool")} withheld`)),
  ];
}

function ofRequests({ since, requests, failed_requests }) {
  const text = `${count(failed_requests)} of ${counted(requests, "request")} failed in the last 5 minutes`;
  return (
    failed_requests > 0 &&
    item("failing", "bad", link(href("runs", "", { since, figure: "failed_requests" }), text))
  );
}

export function Attention({ setup, overview, waiting }) {
  const [servers, upstreams] = [useHealth(), useLoaded("admin/upstreams")];
  const { store_error, file_error } = setup.data ?? {};
  const approvals = waiting.data?.data.length;
  const items = [
    store_error && item("down", "bad", "The store is down, so only read-only tools run", store_error),
    file_error && item("rejected", "bad", "The file's last edit is not in force", file_error),
    upstreams.data?.data.map(
      ({ name, up, last_error }) => !up && item("down", "bad", `The upstream ${name} is failing`, last_error),
    ),
    overview.data && ofRequests(overview.data.recent),
    approvals > 0 &&
      item("waiting", "warn", link(href("approvals"), `${counted(approvals, "call")} to decide on`)),
    servers.data?.data.map(ofServer),
  ]
    .flat(2)
    .filter(Boolean);
  if (items.length) return h("section.card.stack", h("h2", "Needs attention"), h("ul.attention", items));
  const sources = [setup, overview, waiting, servers, upstreams];
  if (sources.some(({ error }) => error))
    return h(
      "p.row",
      badge("Not known", "warn"),
      h("span.muted", "Not all of the gateway's state can be read."),
    );
  return (
    sources.every(({ data }) => data) &&
    h(
      "p.row",
      badge("All is well", "good"),
      h("span.muted", "Nothing is down, failing or waiting, and the file is in force."),
    )
  );
}
