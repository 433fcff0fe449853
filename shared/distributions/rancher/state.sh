# shellcheck shell=busybox
# Where fleetroll keeps its files on the node.
STATE=$(real /var/lib/fleetroll)
