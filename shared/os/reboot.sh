# shellcheck shell=busybox
if [ "$REBOOT_RUN" = "$FLEETROLL_RUN" ] && [ "$REBOOT_FROM" != "$BOOT" ]; then
  log "The node has already rebooted."
  exit 0
fi
need_systemd
kernel=$(newer_kernel)
printf '%s\n' "$FLEETROLL_RUN" "$BOOT" "$kernel" | save reboot

# The delay lets the kubelet report that this pod has succeeded. A timer is otherwise up to a minute late.
# `transactional-update reboot` is not used, since it may hand over to rebootmgr or kured, which have their own windows.
on_host systemd-run --description="Reboot for fleetroll" --on-active=10 --timer-property=AccuracySec=1s \
  "$(host_program systemctl)" reboot || fail "systemd did not take the reboot. Check systemd on the node."
log "The node reboots in 10 seconds."
