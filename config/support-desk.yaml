# A support desk at which each customer reaches only their own orders. docs/guides/support-desk.md explains each part.
# The defaults after `:-` are for a trial on loopback; set your own.
admin_key: ${GATEWAY_ADMIN_KEY:-trial-admin}

tool_servers:
  shop:
    type: python
    module: ./support_desk/shop.py
    trusted: [list_orders]
    untrusted: [read_ticket]  # anyone can write a ticket
    targets: {refund: [order], send_email: [to]}

hooks: [./support_desk/hooks.py]

keys:
  - name: website
    key: ${WEBSITE_KEY:-trial-website}
    user_header: X-Customer  # your website sets this from its own session
    require_user: true
    quotas:
      - {per: user, tool: refund, sum: "args.euros", max: 200, every: day}

permissions:
  bind:
    - {tool: "shop/*", argument: customer, value: "user"}
  rules:
    - {tool: refund, when: "args.euros > 100", action: ask, approver: operator, wait: false, timeout: 3600, reason: Large refunds are checked.}
  once:
    - {tool: refund, per: "args.order"}
