# A gateway to keep. docs/guides/production.md explains each part. Add your upstreams, tools and rules.
listen: ${GATEWAY_LISTEN:-127.0.0.1:8080}  # in a container: 0.0.0.0:8080
public_url: ${PUBLIC_URL:-http://127.0.0.1:8080}  # the https address of your load balancer
store: ${GATEWAY_STORE:-state.db}  # for replicas: postgresql://gateway:PASSWORD@HOST/gateway

admin_key: ${file:secrets/admin_key}
require_keys: true

audit: {transcripts: true, retention_days: 90}

tool_servers:
  math: {type: builtin, name: calculator}
