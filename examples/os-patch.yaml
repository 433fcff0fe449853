# A Plan of your own that installs package updates on Debian or Ubuntu nodes, and reboots those that ask for it.
# os.yaml does that with no Plan, and drains only the nodes that it reboots.
#
#   kubectl label node NODE example.com/os-patch=true
#   fleetroll run -f examples/os-patch.yaml --set PATCH_ROUND=2027-01
#
# A node runs once for each PATCH_ROUND, and again if the script changes.
apiVersion: v1
kind: Secret
metadata:
  name: os-patch
stringData:
  patch.sh: |
    set -eu
    export DEBIAN_FRONTEND=noninteractive
    apt-get update
    apt-get --yes --with-new-pkgs -o Dpkg::Options::=--force-confold upgrade
    if [ -e /run/reboot-required ]; then
      # The reboot kills this pod. The Job's next one finds nothing left to do, and succeeds.
      systemctl reboot
      sleep 600
      exit 1
    fi
---
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata:
  name: os-patch
  annotations:
    # A cluster's only node is just cordoned: its pods have nowhere to go, and would stay down if the Job failed.
    fleetroll/drain-lone-node: "false"
spec:
  version: ${PATCH_ROUND:=first}
  concurrency: 1
  nodeSelector:
    matchLabels:
      example.com/os-patch: "true"
  secrets:
    # Under /host, so that the script can still be seen after the chroot.
    - { name: os-patch, path: /host/run/system-upgrade/secrets/os-patch }
  drain:
    timeout: 15m
  jobActiveDeadlineSecs: 3600
  upgrade:
    image: busybox:1.37
    command: [chroot, /host, sh, /run/system-upgrade/secrets/os-patch/patch.sh]
