// One tool call, as the playground, a run and a trial show it.

import { count, counted, duration, size, words } from "../lib/format.js";
import { ONCE, useLoaded, whenLoaded } from "../lib/loading.js";
import { href } from "../lib/routes.js";
import { h, useEffect, useRef, useState } from "../lib/view.js";
import { badge, choice, code, Folded, link, Paged, warning, withNames } from "./basics.js";

export const runOf = (callId) => callId.split("-")[0];
export const hasFailed = (call) => ![null, undefined, "ok", "pending"].includes(call.outcome);
export const hasEnded = (call) => call.state === "abandoned" || (call.outcome && call.outcome !== "pending");

// A stream's updates have a `status` where the audit trail has a `state`.
export function standing(call) {
  if (call.outcome === "ok") return ["ok", "good"];
  if (hasFailed(call)) return [words(call.outcome), call.outcome === "denied" ? "warn" : "bad"];
  if (call.joined) return ["same as an earlier call", "plain"];
  if (call.waiting_for) return [`waiting for the ${call.waiting_for}`, "busy"];
  const state = call.state ?? call.status;
  return state === "abandoned" ? ["never sent", "plain"] : [state, "busy"];
}

function readable({ outcome, result }) {
  if (outcome === "ok" || !result?.startsWith('{"error":')) return result;
  try {
    return JSON.parse(result).error.message;
  } catch {
    return result; // it has been cut
  }
}

// The content security policy allows no image from a data URL, so it is painted.
function Picture({ url }) {
  const canvas = useRef();
  useEffect(() => {
    const bytes = Uint8Array.from(atob(url.split(",")[1]), (char) => char.charCodeAt(0));
    const place = canvas.current;
    createImageBitmap(new Blob([bytes])).then(
      (image) =>
        Object.assign(place, { width: image.width, height: image.height })
          .getContext("2d")
          .drawImage(image, 0, 0),
      () => place.getContext("2d").fillText("This image is broken.", 10, 20),
    );
  }, [url]);
  return h("canvas", { ref: canvas, role: "img", "aria-label": "An image that the tool gave" });
}

const Image = ({ digest }) =>
  whenLoaded(useLoaded(`admin/images/${digest}`, ONCE), ({ url }) => h(Picture, { url }));

function KeptResult({ id }) {
  const [offsets, setOffsets] = useState([0]);
  const piece = useLoaded(`admin/results/${id}?offset=${offsets.at(-1)}`, ONCE);
  return whenLoaded(piece, ({ text, size: whole, next }) => [
    code(text),
    h(
      ".row",
      h("small", `Characters ${count(offsets.at(-1))} to ${count(next ?? whole)}`),
      offsets.length > 1 && h("button", { onClick: () => setOffsets(offsets.slice(0, -1)) }, "Earlier"),
      next && h("button", { onClick: () => setOffsets([...offsets, next]) }, "Later"),
    ),
  ]);
}

function file({ type, size: bytes, link: url }) {
  const name = url ? decodeURIComponent(url.split("/").at(-1)) : "A file with no link";
  const opening = { href: url, target: "_blank", rel: "noopener" };
  return h(
    "p.row",
    url ? h("a", opening, name) : name,
    h("small", [type, size(bytes)].filter(Boolean).join(", ")),
  );
}

function guardsWord({ guard, rule, approver, outcome }) {
  const what = rule !== "guard" ? "doubted" : approver || outcome !== "denied" ? "asked about" : "stopped";
  return warning(h("strong", `The guard ${what} this call. `), withNames(guard.reason));
}

// A script's calls, each on one line until it is opened.
function InnerCalls({ calls }) {
  const [onlyTrouble, setOnlyTrouble] = useState(false);
  const troubled = calls.filter((call) => call.outcome !== "ok");
  const line = (call) =>
    h(Folded, {
      key: call.id,
      summary: h(
        "span.line",
        h("code", call.name),
        h(
          "span.muted.clipped",
          typeof call.arguments === "string" ? call.arguments : JSON.stringify(call.arguments),
        ),
        badge(...standing(call)),
      ),
      show: () => callCard(call),
    });
  return [
    troubled.length > 0 &&
      choice(
        { type: "checkbox", checked: onlyTrouble, onChange: () => setOnlyTrouble(!onlyTrouble) },
        `Only the ${count(troubled.length)} not ok`,
      ),
    h(".inner", h(Paged, { items: onlyTrouble ? troubled : calls, show: line })),
  ];
}

function innerCalls(calls) {
  const kinds = Object.entries(Object.groupBy(calls, (call) => standing(call)[0]));
  const summary = `${counted(calls.length, "call")}: ${kinds.map(([kind, some]) => `${count(some.length)} ${kind}`).join(", ")}`;
  return h(Folded, { summary, show: () => h(InnerCalls, { calls }) });
}

// `all` has the calls of its run, among which a script finds its own.
export function callCard(call, all = []) {
  const inner = all.filter(({ parent }) => parent === call.id);
  const script = (call.is_script || inner.length > 0) && call.arguments?.code;
  const result = readable(call);
  const notes = [
    call.rule !== "guard" && (call.rule ?? (call.outcome === "ok" && "allowed by default")),
    call.approver &&
      `decided by ${call.approver}${call.approvers_reason ? `: “${call.approvers_reason}”` : ""}`,
    call.waiting_for === "operator" && link(href("approvals"), "Decide on it"),
    call.joined && link(href("runs", runOf(call.joined)), "Open the earlier call"),
  ].filter(Boolean);
  const { progress: done, total, message } = (!call.outcome && call.progress) || {};
  return h(
    ".call",
    { key: call.id },
    h(
      "header",
      h("code", call.name),
      h("span.muted", call.server),
      badge(...standing(call)),
      h("small", duration(call.seconds || null)),
    ),
    h(
      ".sides",
      h("", h(".label", script ? "Script" : "Arguments"), code(script || call.arguments)),
      result && h("", h(".label", "Result"), code(result)),
    ),
    call.guard && guardsWord(call),
    inner.length > 0 && innerCalls(inner),
    call.kept &&
      h(Folded, {
        summary: `The whole result: ${counted(call.kept, "character")}`,
        show: () => h(KeptResult, { id: call.id }),
      }),
    call.files?.map(file),
    call.images?.map((digest) => h(Image, { digest })),
    (message || done != null) &&
      h(
        ".row",
        h("progress", { "aria-label": "Progress", ...(total && { value: done, max: total }) }),
        message,
      ),
    notes.length > 0 &&
      h(
        "footer",
        notes.map((note) => h("span", note)),
      ),
  );
}

// A call as it was last heard of, and then as the audit trail has it, until it has ended.
export function FollowedCall({ call, all, onEnd }) {
  const run = useLoaded(hasEnded(call) ? null : `admin/runs/${runOf(call.id)}`);
  const recorded = run.data?.calls.find(({ id }) => id === call.id);
  useEffect(() => void (recorded && hasEnded(recorded) && onEnd?.(recorded)), [recorded]);
  const shown = recorded ?? (run.error ? { ...call, waiting_for: null, state: "not known" } : call);
  return callCard(shown, run.data?.calls ?? all);
}
