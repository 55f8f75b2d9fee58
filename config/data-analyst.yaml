# An analyst that works on more rows than a model can read. docs/guides/data-analyst.md explains each part.
public_url: ${PUBLIC_URL:-http://127.0.0.1:8080}  # where your browser reaches the gateway, for files' links

tool_servers:
  sales:
    type: python
    module: ./data_analyst/sales.py
    trusted: ["*"]  # no outsider writes these rows
  code: {type: builtin, name: code}

redact:
  - {tool: "sales/*", pattern: '[\w.]+@[\w.]+'}
