apiVersion: 1
providers:
  - name: probewall
    type: file
    options:
      path: /dashboards
