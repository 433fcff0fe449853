# Upgrades RKE2 one node at a time, and lets Ceph recover before the next node goes down.
#
#   fleetroll plan -f examples/rook-ceph.yaml
#   fleetroll run -f examples/rook-ceph.yaml
#
# The cluster's credential must be allowed to list cephclusters.ceph.rook.io.
# Rook refreshes the health once a minute, so it can lag behind a quick node. Keep Rook's disruption budgets
# (disruptionManagement.managePodBudgets) on: the drain respects them.
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: rke2-with-ceph
spec:
  channel: https://update.rke2.io/v1-release/channels/${CHANNEL:=stable}
  concurrency: 1
  # Every node. fleetroll takes the servers first.
  nodeSelector:
    matchExpressions:
      - { key: kubernetes.io/hostname, operator: Exists }
  drain:
    timeout: 30m
  upgrade:
    image: rancher/rke2-upgrade
---
apiVersion: fleetroll/v1
kind: Upgrade
metadata:
  name: rke2-with-ceph
spec:
  clusters: {} # all that `run` is given. In a fleet, select those that have this storage
  plans: [rke2-with-ceph]
  checks:
    # Rook sets noout on the OSDs of a drained node, which Ceph reports as OSD_FLAGS. Add other warnings that you accept.
    - name: ceph
      resource:
        apiVersion: ceph.rook.io/v1
        kind: CephCluster
        expression: >-
          object.status.ceph.health == "HEALTH_OK" ||
          (object.status.ceph.health == "HEALTH_WARN" &&
          object.status.ceph.details.all(code, code in ["OSD_FLAGS"]))
      timeout: 2h
