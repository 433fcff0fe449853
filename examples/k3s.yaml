# Keeps a cluster on the stable k3s release: the servers one by one, then the agents two at a time.
#
#   fleetroll plan -f examples/k3s.yaml
#   fleetroll run -f examples/k3s.yaml
#
# Kubernetes cannot skip a minor version. If stable is more than one ahead, walk there: --set CHANNEL=v1.33
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: k3s-servers
spec:
  channel: https://update.k3s.io/v1-release/channels/${CHANNEL:=stable}
  concurrency: 1
  nodeSelector:
    matchExpressions:
      - { key: node-role.kubernetes.io/control-plane, operator: Exists }
  # Enough for a patch release. For a new minor, drain servers too, unless one is the cluster's only node.
  cordon: true
  upgrade:
    image: rancher/k3s-upgrade
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: k3s-agents
spec:
  channel: https://update.k3s.io/v1-release/channels/${CHANNEL:=stable}
  concurrency: 2
  # This also takes in servers that run only etcd. fleetroll knows them by their label, and keeps quorum.
  nodeSelector:
    matchExpressions:
      - { key: node-role.kubernetes.io/control-plane, operator: DoesNotExist }
  # Means "after k3s-servers". No container runs for it.
  prepare:
    image: rancher/k3s-upgrade
    args: [prepare, k3s-servers]
  drain:
    timeout: 15m
    skipWaitForDeleteTimeout: 120
  upgrade:
    image: rancher/k3s-upgrade
