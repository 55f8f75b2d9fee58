// What a client needs in order to reach this gateway.
import { h } from "../lib/view.js";
import { code } from "./basics.js";
import { useModelIds } from "./directory.js";

const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// `secret` is a key, or a variable that stands for one; there is none if the gateway asks for no key.
export function Connecting({ secret, agents }) {
  const base = new URL(".", location.href).href;
  const known = useModelIds();
  const model = agents?.[0] ?? known.find((id) => !/embed|whisper|tts|dall-e|moderation/.test(id));
  const body = { model: model ?? "MODEL", messages: [{ role: "user", content: "What is 347 * 891?" }] };
  const command = [
    `curl ${base}v1/chat/completions`,
    secret && `-H "Authorization: Bearer ${secret}"`,
    "-H 'Content-Type: application/json'",
    `-d ${forShell(JSON.stringify(body))}`,
  ];
  return [
    h(
      ".sides",
      h("", h(".label", "An OpenAI client's base URL"), code(`${base}v1`)),
      h("", h(".label", "An MCP client's server"), code(`${base}mcp`)),
    ),
    code(command.filter(Boolean).join(" \\\n  ")),
    !model && h("small", "No upstream has listed its models. Put the name of one in place of MODEL."),
  ];
}
