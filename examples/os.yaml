# Installs security updates every Saturday, and reboots the nodes that then need it. Canaries go a day ahead.
#
#   fleetroll apply -f examples/os.yaml
apiVersion: fleetroll/v1
kind: Upgrade
metadata:
  name: os
spec:
  clusters: {}
  os:
    updates: security
  schedule: { cron: "0 2 * * sat", repeat: true }
  stages:
    - name: canary
      clusters: { matchLabels: { ring: canary } }
      soak: 24h
    - name: rest
      concurrency: 10%
