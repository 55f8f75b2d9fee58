groups:
  - name: tool-gateway
    rules:
      - alert: GatewayDown
        expr: up{job="tool-gateway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} can't be scraped."}
      - alert: GatewayStoreDown
        expr: gateway_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The store is down, so only read-only tools run."}
      - alert: GatewayRequestsFailing
        expr: sum(rate(gateway_requests_total{status=~"5.."}[5m])) / sum(rate(gateway_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "More than 5% of requests fail."}
      - alert: GatewayLagging
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(gateway_event_loop_lag_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} stalls for over 250 ms. Look for costly requests, or add workers."}
      - alert: ToolServerDown
        expr: min by (server) (gateway_tool_server_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The tool server {{ $labels.server }} is down."}
      - alert: ToolServerNeedsSignIn
        expr: max by (server) (gateway_tool_server_needs_login) == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "An operator must sign in: POST /admin/servers/{{ $labels.server }}/login gives the link."}
      - alert: ToolsWithheld
        expr: max by (server) (gateway_tools_withheld) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Tools of {{ $labels.server }} have changed. Compare and accept them in the console."}
      - alert: GatewayReloadFailed
        expr: sum(increase(gateway_reload_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "The file was not reloaded, so the old one is in force. The log has the cause."}
      - alert: ToolFailing
        expr: >
          sum by (tool) (rate(gateway_tool_calls_total{outcome=~"timeout|execution_failed|invalid_output"}[5m]))
          / sum by (tool) (rate(gateway_tool_calls_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "More than a quarter of the calls to {{ $labels.tool }} fail."}
      # A series appears with its first event, which increase() would miss.
      - alert: ToolOutcomeUnknown
        expr: >
          sum by (tool) (
            increase(gateway_tool_calls_total{outcome="outcome_unknown"}[10m]) > 0
            or (gateway_tool_calls_total{outcome="outcome_unknown"} unless gateway_tool_calls_total offset 10m)
          )
        labels: {severity: warning}
        annotations: {summary: "A call to {{ $labels.tool }} may or may not have run. See the audit trail."}
      - alert: ApprovalsWaiting
        expr: max(gateway_approvals_pending) > 0
        for: 3m
        labels: {severity: warning}
        annotations: {summary: "Calls are waiting for an operator."}
