# Upgrades k3s one node at a time, and lets Longhorn rebuild its replicas before the next node goes down.
#
#   fleetroll plan -f examples/longhorn.yaml
#   fleetroll run -f examples/longhorn.yaml
#
# The cluster's credential must be allowed to list volumes.longhorn.io and nodes.longhorn.io.
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: k3s-with-longhorn
spec:
  channel: https://update.k3s.io/v1-release/channels/${CHANNEL:=stable}
  concurrency: 1
  # Every node. fleetroll takes the servers first.
  nodeSelector:
    matchExpressions:
      - { key: kubernetes.io/hostname, operator: Exists }
  drain:
    timeout: 30m
  upgrade:
    image: rancher/k3s-upgrade
---
apiVersion: fleetroll/v1
kind: Upgrade
metadata:
  name: k3s-with-longhorn
spec:
  clusters: {} # all that `run` is given. In a fleet, select those that have this storage
  plans: [k3s-with-longhorn]
  checks:
    # A volume that is not in use has no health, unless it has lost every replica: then it is detached and faulted.
    - name: volumes
      resource:
        apiVersion: longhorn.io/v1beta2
        kind: Volume
        expression: >-
          object.status.robustness == "healthy" ||
          (object.status.state == "detached" && object.status.robustness != "faulted")
      # As long as the largest volume takes to rebuild.
      timeout: 2h
    - name: storage-nodes
      resource:
        apiVersion: longhorn.io/v1beta2
        kind: Node
        expression: object.status.conditions.exists(c, c.type == "Ready" && c.status == "True")
      timeout: 15m
