rule_files: [../../config/prometheus/alerts.yaml]
tests:
  - name: each alert fires
    interval: 1m
    input_series:
      - {series: 'up{job="tool-gateway", instance="a"}', values: 0x20}
      - {series: gateway_store_up, values: 0x20}
      - {series: 'gateway_requests_total{status="200"}', values: 0+9x20}
      - {series: 'gateway_requests_total{status="502"}', values: 0+1x20}
      - {series: 'gateway_tool_server_up{server="orders"}', values: 0x20}
      - {series: 'gateway_tool_calls_total{tool="lookup", outcome="timeout"}', values: 0+1x20}
      - {series: 'gateway_tool_calls_total{tool="refund", outcome="outcome_unknown"}', values: _x15 1x5}
      - {series: gateway_approvals_pending, values: 1x20}
      - {series: 'gateway_tool_server_needs_login{server="wiki"}', values: 1x20}
      - {series: 'gateway_tools_withheld{server="wiki"}', values: 2x20}
      - {series: gateway_reload_failures_total, values: 0x15 1x5}
      - {series: 'gateway_event_loop_lag_seconds_bucket{le="0.25"}', values: 0+200x20}
      - {series: 'gateway_event_loop_lag_seconds_bucket{le="1"}', values: 0+220x20}
      - {series: 'gateway_event_loop_lag_seconds_bucket{le="+Inf"}', values: 0+220x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="GatewayDown"}', value: 1}
          - {labels: '{alertname="GatewayStoreDown"}', value: 1}
          - {labels: '{alertname="GatewayRequestsFailing"}', value: 1}
          - {labels: '{alertname="GatewayLagging"}', value: 1}
          - {labels: '{alertname="ToolServerDown"}', value: 1}
          - {labels: '{alertname="ToolServerNeedsSignIn"}', value: 1}
          - {labels: '{alertname="ToolsWithheld"}', value: 1}
          - {labels: '{alertname="GatewayReloadFailed"}', value: 1}
          - {labels: '{alertname="ToolFailing"}', value: 1}
          - {labels: '{alertname="ToolOutcomeUnknown"}', value: 1}
          - {labels: '{alertname="ApprovalsWaiting"}', value: 1}
  - name: denials, refusals and old faults raise none
    interval: 1m
    input_series:
      - {series: 'up{job="tool-gateway", instance="a"}', values: 1x20}
      - {series: 'gateway_requests_total{status="429"}', values: 0+9x20}
      - {series: 'gateway_tool_server_up{server="orders"}', values: 1x16 0 1x3}
      - {series: 'gateway_tool_calls_total{tool="refund", outcome="denied"}', values: 0+9x20}
      - {series: 'gateway_tool_calls_total{tool="refund", outcome="outcome_unknown"}', values: 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 18m, exp_samples: []}
