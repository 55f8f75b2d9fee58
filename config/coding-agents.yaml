# One gateway for a team's coding agents. docs/guides/coding-agents.md explains each part.
# The default after `:-` is for a trial on loopback; set your own.
admin_key: ${GATEWAY_ADMIN_KEY:-trial-admin}
require_keys: true  # each developer gets a key from the console or the admin API

upstreams:
  anthropic:
    models: ["claude-*"]
    base_url: https://api.anthropic.com/v1
    api: messages
    api_key: ${ANTHROPIC_API_KEY:-}
  openai:
    base_url: ${OPENAI_BASE_URL:-https://api.openai.com/v1}
    api_key: ${OPENAI_API_KEY:-}

tool_servers:
  releases: {type: python, module: ./coding_agents/releases.py, trusted: ["*"]}

permissions:
  rules:
    - tool: deploy
      when: "args.environment == 'production'"
      action: ask
      approver: operator
      wait: false  # the agent goes on with its work meanwhile
      timeout: 3600
