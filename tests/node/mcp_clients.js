// Lists and calls through /mcp with an official client, and prints what came of it as JSON.
// Usage: node mcp_clients.js URL 1|2
const [url, major] = process.argv.slice(2);
const info = { name: "tests", version: "1" };

const { Client, StreamableHTTPClientTransport } =
  major === "1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const client = new Client(info, { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" } });
const questions = [];
if (major === "2") {
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    questions.push(params.message);
    return { action: "accept", content: {} };
  });
}
const requestInit = { headers: { Authorization: "Bearer client-secret" } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

const { tools } = await client.listTools();
const results = [];
for (const [name, values] of [
  ["lookup", { order: "7" }],
  ["lookup", {}],
  ["erase", { id: 1 }],
]) {
  results.push(await client.callTool({ name, arguments: values }));
}
await client.close();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), results, questions }));
