# Keeps a cluster on the stable RKE2 release: the servers one by one, then the agents two at a time.
#
#   fleetroll plan -f examples/rke2.yaml
#   fleetroll run -f examples/rke2.yaml
#
# Kubernetes cannot skip a minor version. If stable is more than one ahead, walk there: --set CHANNEL=v1.33
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: rke2-servers
spec:
  channel: https://update.rke2.io/v1-release/channels/${CHANNEL:=stable}
  concurrency: 1
  nodeSelector:
    matchExpressions:
      - { key: node-role.kubernetes.io/control-plane, operator: Exists }
  # Enough for a patch release. For a new minor, drain servers too, unless one is the cluster's only node.
  cordon: true
  # A Job has no result until RKE2 is back, and that first pulls the images of its new release.
  jobActiveDeadlineSecs: 1800
  upgrade:
    image: rancher/rke2-upgrade
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: rke2-agents
spec:
  channel: https://update.rke2.io/v1-release/channels/${CHANNEL:=stable}
  concurrency: 2
  # This also takes in servers that run only etcd. fleetroll knows them by their label, and keeps quorum.
  nodeSelector:
    matchExpressions:
      - { key: node-role.kubernetes.io/control-plane, operator: DoesNotExist }
  # Means "after rke2-servers". No container runs for it.
  prepare:
    image: rancher/rke2-upgrade
    args: [prepare, rke2-servers]
  drain:
    timeout: 15m
    skipWaitForDeleteTimeout: 120
  jobActiveDeadlineSecs: 1800
  upgrade:
    image: rancher/rke2-upgrade
