# shellcheck shell=busybox
# A rollback's version comes as an image tag, with - for +.
KUBERNETES_VERSION=$(log "$SYSTEM_UPGRADE_PLAN_LATEST_VERSION" | sed -E 's/-((k3s|rke2r)[0-9]+)$/+\1/')
GOING_BACK=true
