# shellcheck shell=busybox
# transactional-update installs into a new snapshot of the root, which the next boot uses.
snapshot_in() { sed -n 's|.*\.snapshots/\([0-9]*\)/snapshot.*|\1|p' | tail -n1; }
next_snapshot() { on_host btrfs subvolume get-default / | snapshot_in; }
running_snapshot() { on_host findmnt --noheadings --output FSROOT --target /usr | snapshot_in; }

transactional_list() { rpm_list --root "/.snapshots/$(next_snapshot)/snapshot"; }

# Without this, zypper tries to import keys into the read-only root.
transactional_refresh() {
  zypper_run() {
    local how="$1"
    shift
    "$how" "$ZYPP" ZYPP_READONLY_HACK=1 zypper --non-interactive --non-interactive-include-reboot-patches "$@"
  }
  zypper_refresh
}

# zypper refuses to run an update on a read-only root, even one that only downloads.
transactional_download() { log "The updates are downloaded when they are installed, into a new snapshot."; }

# --continue keeps the changes of a snapshot that is not booted yet. Its own `patch` takes no category.
transactional_install() {
  set -- "$ZYPP" transactional-update --non-interactive --no-selfupdate --continue
  if [ "$OS_UPDATES" = all ]; then
    try "$@" up || install_failed
  elif needed_patches >/tmp/patches && [ -s /tmp/patches ]; then
    # shellcheck disable=SC2046
    try "$@" pkg install --type patch $(cat /tmp/patches) || install_failed
  fi
}

transactional_due() {
  local next
  next=$(next_snapshot)
  [ "$next" = "$(running_snapshot)" ] || due "snapshot $next is not booted yet"
}
