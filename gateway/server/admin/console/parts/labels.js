// What the guard knows of a tool.
import { badge } from "./basics.js";

export const LABELS = {
  trusted: ["trusted", "good", "Its results hold no outsider's words."],
  neutral: ["neutral", "plain", "Its results hold only what the model put in."],
  untrusted: ["untrusted", "warn", "Its results may hold an outsider's words, so later calls are checked."],
  unlabelled: [
    "unlabelled",
    "busy",
    "The guard knows nothing of its results, and checks only the addresses in later calls. " +
      "List it under `trusted` or `untrusted` in its server's settings.",
  ],
};

export const labelsOf = (tool) => [
  badge(...LABELS[tool.label].slice(0, 2)),
  tool.read_only && badge("read-only"),
  tool.targets.length > 0 && badge("has targets"),
  tool.requires_confirmation && badge("needs confirmation"),
];
