// One tool call, as the playground, a run and a trial show it.

import { duration, words } from "../lib/format.js";
import { ONCE, useLoaded, whenLoaded } from "../lib/loading.js";
import { href } from "../lib/routes.js";
import { h, useEffect, useRef } from "../lib/view.js";
import { badge, code, link } from "./basics.js";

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

export function callCard(call) {
  const result = readable(call);
  const notes = [
    call.rule ?? (call.outcome === "ok" && "allowed by default"),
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
      h("", h(".label", "Arguments"), code(call.arguments)),
      result && h("", h(".label", "Result"), code(result)),
    ),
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
export function FollowedCall({ call, onEnd }) {
  const run = useLoaded(hasEnded(call) ? null : `admin/runs/${runOf(call.id)}`);
  const recorded = run.data?.calls.find(({ id }) => id === call.id);
  useEffect(() => void (recorded && hasEnded(recorded) && onEnd?.(recorded)), [recorded]);
  return callCard(recorded ?? (run.error ? { ...call, waiting_for: null, state: "not known" } : call));
}
