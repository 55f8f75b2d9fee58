# Many people behind one gateway; docs/guides/open-webui.md explains it. The defaults after `:-` are for a trial.
public_url: ${PUBLIC_URL:-http://127.0.0.1:8080}
admin_key: ${GATEWAY_ADMIN_KEY:-trial-admin}
secret_key: ${GATEWAY_SECRET_KEY}    # openssl rand -hex 32

keys:
  - name: webui
    key: ${WEBUI_KEY:-trial-webui}
    client: open-webui               # which names the user in X-OpenWebUI-User-Id
    groups_header: X-Groups
    quotas: &quotas
      - {per: user, requests: 30, every: minute}
      - {per: user, tokens: 2000000, every: day}
      - {per: user, calls: 200, tool: "browser/*", every: day}
      - {per: key, usd: 500, every: month}
  - name: staff
    jwt:
      jwks_url: ${JWKS_URL:-https://id.example.com/keys}
      issuer: ${ISSUER:-https://id.example.com}
      audience: gateway
    quotas: *quotas

tool_servers:
  browser:                           # npm install --global @playwright/mcp
    {type: mcp, command: playwright-mcp, args: [--isolated, --headless], session: user}
  wiki: {type: mcp, url: "${WIKI_URL}", oauth: {as: user}}

permissions:
  rules:
    - {tool: "browser/*", when: "!('research' in groups)", action: deny}
    # The browser calls each click destructive, and the user would be asked about every one.
    - {tool: "browser/*", action: allow, confirm: false}
