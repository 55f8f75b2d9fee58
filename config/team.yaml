# Keys, agents and approvals. The defaults after `:-` are for a trial on loopback; set your own.
admin_key: ${GATEWAY_ADMIN_KEY:-trial-admin}
approvers: [{name: finance, key: "${FINANCE_KEY:-trial-finance}"}]

tool_servers:
  math: {type: builtin, name: calculator}
  cart: {type: python, module: ./cart.py, plugin: true}

agents:
  shop:
    model_id: gpt-6.1-terra
    system_prompt: You sell tea and coffee. Be brief.
    plugins: [cart]

keys:
  - {name: website, key: "${WEBSITE_KEY:-trial-website}", agents: [shop], require_user: true, requests_per_minute: 600}
  - {name: staff, key: "${STAFF_KEY:-trial-staff}"}

permissions:
  rules:
    - {tool: add_to_cart, when: "args.quantity > 20", action: ask, approver: operator, reason: This is a bulk order.}
