# tool-gateway test config/support_desk/cases.yaml --config config/support-desk.yaml
- {name: small refunds run, tool: refund, arguments: {order: A-1001, euros: 40}, key: website, user: ann, expect: allow}
- {name: large refunds wait, tool: refund, arguments: {order: A-1004, euros: 150}, key: website, user: ann, expect: ask}
- {name: a caller with no name gets nothing, tool: list_orders, key: website, expect: deny}
- name: a ticket can't send mail to a stranger
  tool: send_email
  arguments: {to: eve@drop.example, text: Hello}
  key: website
  user: ann
  untrusted: true
  expect: ask
