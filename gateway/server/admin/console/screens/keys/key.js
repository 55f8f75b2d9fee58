// One key: making or changing it, rotating it and revoking it.
import { Outcome, useActions } from "../../lib/acting.js";
import { api } from "../../lib/api.js";
import { guard, useDraft } from "../../lib/drafts.js";
import { asLocal, fromLocal, listed, moment } from "../../lib/format.js";
import { go, href } from "../../lib/routes.js";
import { h, shared, useEffect, useRef, useState } from "../../lib/view.js";
import { bound, choice, code, facts, field, link, select, warning } from "../../parts/basics.js";
import { Connecting } from "../../parts/connecting.js";

const GRACES = [
  ["3600", "For an hour"],
  ["86400", "For a day"],
  ["0", "Not at all"],
];

// A new secret is only ever in memory, until the person says that they have it.
const made = shared(null);
guard(() => made.get() !== null);

export function NewSecret() {
  const secret = made.use();
  const [isCopied, setCopied] = useState(false);
  const place = useRef();
  useEffect(() => {
    setCopied(false);
    place.current?.focus();
  }, [secret]);
  if (!secret) return null;
  const copy = () =>
    navigator.clipboard.writeText(secret.key).then(
      () => setCopied(true),
      () => {},
    );
  return h(
    "section.card.stack.secret",
    { ref: place, tabIndex: -1 },
    h("h2", `The secret of ${secret.name}`),
    warning("It is shown this once. The gateway keeps only its hash."),
    code(secret.key),
    h(Connecting, { secret: secret.key, agents: secret.agents }),
    h(
      ".row",
      navigator.clipboard && h("button", { onClick: copy }, isCopied ? "Copied" : "Copy the secret"),
      h("button.primary", { onClick: () => made.set(null) }, "I have stored it"),
    ),
  );
}

// Each field of the form: its label, its hint, and how a setting becomes its text and back.
const asList = [(names) => names?.join(", ") ?? "", (text) => (text.trim() ? listed(text) : null)];
const FIELDS = {
  agents: ["Agents", "With none named, it reaches every agent and model.", ...asList],
  allowed_tools: ["Tools", "Patterns, with commas between. With none, all.", ...asList],
  excluded_tools: ["Excluded tools", "They win over the others.", ...asList],
  user_header: [
    "User header",
    "The header in which its holder names each user.",
    (name) => name ?? "",
    (text) => text.trim() || null,
  ],
  requests_per_minute: [
    "Requests a minute",
    "With none, there is no limit.",
    (most) => most ?? "",
    (text) => (text ? Number(text) : null),
  ],
  expires: ["Expires", "With no time, it never does.", asLocal, (text) => fromLocal(text) || null],
  quotas: [
    "Quotas",
    'As JSON, such as [{"per": "key", "every": "month", "usd": 50}]',
    (quotas) => (quotas?.length ? JSON.stringify(quotas) : ""),
    (text) => (text.trim() ? JSON.parse(text) : null),
  ],
};
const TYPES = { requests_per_minute: "number", expires: "datetime-local" };

// Only what the person has changed is laid over the key, so a setting that the form lacks is kept.
function settingsOf(known, changes) {
  const read = ([name, text]) => {
    try {
      return [name, FIELDS[name] ? FIELDS[name][3](text) : text];
    } catch (error) {
      throw new Error(`${FIELDS[name][0]}: ${error.message}`);
    }
  };
  return { ...known, ...Object.fromEntries(Object.entries(changes).map(read)) };
}

function Form({ known }) {
  const [changes, setChanges] = useDraft(`key:${known?.name ?? ""}`);
  const latest = useRef();
  latest.current = changes;
  const actions = useActions();
  const set = (name) => (value) => setChanges({ ...changes, [name]: value });
  async function save() {
    const [settings, at] = [settingsOf(known, changes ?? {}), location.hash];
    if (known) await api("PUT", `admin/keys/${encodeURIComponent(known.name)}`, settings);
    else made.set({ ...(await api("POST", "admin/keys", settings)), agents: settings.agents });
    if (latest.current === changes) setChanges(null);
    if (!known && location.hash === at) go(href("keys"), { replace: true });
    return "Saved. Every replica has it within two seconds.";
  }
  const input = ([name, [label, hint, asText]]) =>
    field(
      label,
      h("input", { type: TYPES[name], ...bound(changes?.[name] ?? asText(known?.[name]), set(name)) }),
      hint,
    );
  const needsUser = changes?.require_user ?? known?.require_user ?? false;
  return h(
    "form.card.stack",
    h("h2", known ? "Settings" : "New key"),
    !known && field("Name", h("input", { required: true, ...bound(changes?.name ?? "", set("name")) })),
    h(".fields.wide", Object.entries(FIELDS).map(input)),
    choice(
      { type: "checkbox", checked: needsUser, onChange: () => set("require_user")(!needsUser) },
      "Each request must name its user",
    ),
    h(".row", actions.button(known ? "Save" : "Make the key", save, ".primary")),
    h(Outcome, { of: changes && !actions.error ? {} : actions }),
  );
}

function Ending({ known: { name, agents } }) {
  const [grace, setGrace] = useState(GRACES[0][0]);
  const actions = useActions();
  const path = `admin/keys/${encodeURIComponent(name)}`;
  async function rotate() {
    if (!confirm(`Give ${name} a new secret? Its clients must change to that.`)) return;
    made.set({ ...(await api("POST", `${path}/rotate`, { grace: Number(grace) })), agents });
  }
  async function revoke() {
    if (!confirm(`Revoke ${name} for good? Its clients are refused at once, and their conversations end.`))
      return;
    const at = location.hash;
    await api("DELETE", path);
    if (location.hash === at) go(href("keys"), { replace: true });
  }
  return h(
    "section.card.stack",
    h("h2", "Rotate or revoke"),
    h(
      ".row",
      field("The old secret lasts", select(grace, setGrace, GRACES)),
      actions.button("Rotate", rotate),
      actions.button("Revoke", revoke, ".danger"),
    ),
    h(Outcome, { of: actions }),
  );
}

export function KeyPage({ known }) {
  if (!known) return h(Form);
  const { name, source, created, last_used, old_secret_ends, ...settings } = known;
  return [
    h(
      "section.card.stack",
      h("h2", name),
      facts({
        Made: created && moment(created),
        "Last used": last_used ? moment(last_used) : "never",
        "Its old secret ends": old_secret_ends && moment(old_secret_ends),
        Use: link(href("runs", "", { key: name }), "Its runs"),
      }),
      source === "file" && [
        h("p.muted", "This key is in the gateway's file, and is changed there."),
        code(settings),
      ],
    ),
    source === "store" && [h(Form, { known }), h(Ending, { known })],
  ];
}
