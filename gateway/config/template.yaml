# yaml-language-server: $schema=./gateway.schema.json
# Tool Gateway. Every section is optional. ${VAR}, ${VAR:-default} and ${file:PATH} expand inside values.
# `tool-gateway check` validates this file and lists the tools.

listen: 127.0.0.1:8080

# The first upstream whose `models` match serves a request.
upstreams:
  # anthropic:
  #   models: ["claude-*"]
  #   base_url: https://api.anthropic.com/v1
  #   api: messages
  #   api_key: ${ANTHROPIC_API_KEY}
  default:
    base_url: ${OPENAI_BASE_URL:-https://api.openai.com/v1}  # Ollama: http://127.0.0.1:11434/v1
    api_key: ${OPENAI_API_KEY:-}  # left empty, the client's own key is passed on

tool_servers:
  math: {type: builtin, name: calculator}
  weather: {type: builtin, name: weather}
  code: {type: builtin, name: code}  # lets the model call many tools, or sift a large result, in one script
  # files:   {type: builtin, name: filesystem, root: ./workspace}
  # time:    {type: mcp, command: uvx, args: [mcp-server-time]}
  # wiki:    {type: mcp, url: "https://wiki.example.com/mcp", pin: true}
  # billing: {type: openapi, spec: ./billing.yaml, url: "https://billing.example.com"}
  # orders:  {type: http, url: "http://127.0.0.1:9000"}
  # ours:    {type: python, module: ./our_tools.py}

# An `mcpServers` block pasted from an MCP client's settings works as it is.

# Of the matching rules, deny beats ask beats allow. `when` is CEL (https://cel.dev).
permissions:
  default: allow
  rules:
    # - {tool: "files/delete_*", action: deny}
    # - {tool: refund, when: "args.amount > 100", action: ask, approver: operator}
  once:
    # - {tool: refund, per: "args.order_id"}

# After a tool's result, the guard asks the user before a call goes to an address that nobody has named.
# Give a tool server `untrusted: ["read_*"]` for results that outsiders write, and it guards every change too.
guard:
  known:
    # - "*@example.com"

# Blanked in what tools give back, before anyone reads or stores it.
redact:
  # - {tool: "files/*", pattern: '(?i)password=\S+'}

# A client picks an agent by giving its id as the model.
agents:
  # support: {model_id: gpt-6.1-terra, system_prompt: "Be brief.", allowed_tools: ["orders/*"]}

# Without keys, only this machine is served. `require_keys: true` lets you make them in the console instead.
keys:
  # - {name: shop, key: "${SHOP_KEY}", agents: [support], requests_per_minute: 600}

# With transcripts, the audit trail keeps each question and answer as well as the calls.
audit:
  # transcripts: true

# For the console at /console. Unset, one is made up at each start, and the log says where it is.
# admin_key: ${GATEWAY_ADMIN_KEY}
