# Keeps a fleet on the stable k3s release. Each release goes to the canaries, soaks there for a day, waits for approval,
# and then reaches every other cluster in its own night.
#
#   fleetroll import lab --kubeconfig lab.yaml --label ring=canary
#   fleetroll import --kubeconfig stores/
#   fleetroll plan -f examples/fleet.yaml
#   fleetroll apply -f examples/fleet.yaml
#   fleetroll serve
#   fleetroll approve kubernetes production
#
# A night is in UTC until a Cluster document gives that cluster its timeZone: see docs/guides/schedule-upgrades.md.
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: fleet-servers
spec:
  channel: https://update.k3s.io/v1-release/channels/${CHANNEL:=stable}
  concurrency: 1
  nodeSelector:
    matchExpressions:
      - { key: node-role.kubernetes.io/control-plane, operator: Exists }
  cordon: true
  upgrade:
    image: rancher/k3s-upgrade
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: fleet-agents
spec:
  channel: https://update.k3s.io/v1-release/channels/${CHANNEL:=stable}
  concurrency: 1
  nodeSelector:
    matchExpressions:
      - { key: node-role.kubernetes.io/control-plane, operator: DoesNotExist }
  drain:
    timeout: 15m
  upgrade:
    image: rancher/k3s-upgrade
---
apiVersion: fleetroll/v1
kind: Upgrade
metadata:
  name: kubernetes
spec:
  clusters: {}
  plans: [fleet-servers, fleet-agents]
  minReleaseAge: 48h
  windows:
    - { days: [mon, tue, wed, thu], start: "23:00", duration: 5h }
  freezes:
    - { name: holidays, from: "2027-12-18", to: "2028-01-02", reason: peak sales }
  stages:
    - name: canary
      clusters: { matchLabels: { ring: canary } }
      soak: 24h
    - name: production
      approval: true
      concurrency: 10%
      maxFailures: 2
      maxUnreachable: 5%
