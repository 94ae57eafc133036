groups:
  - name: probewall
    rules:
      - alert: ProbewallDown
        expr: absent(up{job="probewall"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica answers.
      - alert: ProbewallStoreUnreachable
        expr: sum by (code) (rate(probewall_errors_total{code=~"(history|database)_unavailable"}[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: Redis or the database is unreachable, and customers get 503.
      - alert: ProbewallUpstreamFailing
        expr: sum by (code) (rate(probewall_errors_total{code=~"upstream_.*"}[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The upstream model server fails, and customers get 503.
      - alert: ProbewallServingUnjudged
        expr: sum(increase(probewall_unjudged_total[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: Images are served with no defense, as Redis is unreachable.
      - alert: ProbewallInternalErrors
        expr: sum(increase(probewall_errors_total{code="internal_server_error"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Requests fail with 500. The log has the tracebacks.
      - alert: ProbewallOverloaded
        expr: sum(rate(probewall_errors_total{code="overloaded"}[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Requests are turned away. Add replicas.
      - alert: ProbewallSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(probewall_request_seconds_bucket{route="/v1/classify"}[5m]))) > 2.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One in twenty classifications takes over 2.5 seconds.
      - alert: ProbewallManyBans
        expr: sum(increase(probewall_bans_total{shadow="false"}[15m])) > 10
        labels:
          severity: warning
        annotations:
          summary: Over ten accounts were banned in 15 minutes. Read the reasons.
      - alert: ProbewallDetectorsDiffer
        expr: count(count by (detector) (probewall_build_info)) > 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Replicas keep separate histories, as their versions or settings differ.
