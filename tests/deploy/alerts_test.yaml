rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - name: all is well for an hour, and then everything goes wrong
    interval: 1m
    input_series:
      - {series: 'up{job="probewall"}', values: 1x60 0x40}
      - {series: 'probewall_errors_total{code="history_unavailable"}', values: 0x60 5+5x40}
      - {series: 'probewall_errors_total{code="internal_server_error"}', values: 0x60 1+1x40}
      - {series: 'probewall_errors_total{code="overloaded"}', values: 0+1x60 100+60x40}
      - {series: 'probewall_errors_total{code="unauthorized"}', values: 0+100x100}
      - {series: probewall_unjudged_total, values: 0x60 1+1x40}
      - {series: 'probewall_bans_total{shadow="false"}', values: 0+0.2x60 13+2x40}
      - {series: 'probewall_bans_total{shadow="true"}', values: 0+5x100}
      - {series: 'probewall_build_info{detector="a"}', values: 1x101}
      - {series: 'probewall_build_info{detector="b"}', values: _x50 1x50}
      - series: 'probewall_request_seconds_bucket{route="/v1/classify",le="1.0"}'
        values: 0+100x60 6000x40
      - series: 'probewall_request_seconds_bucket{route="/v1/classify",le="10.0"}'
        values: 0+100x101
      - series: 'probewall_request_seconds_bucket{route="/v1/classify",le="+Inf"}'
        values: 0+100x101
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 59m
        exp_samples: []
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 95m
        exp_samples: [{labels: "{}", value: 8}]
