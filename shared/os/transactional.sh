# shellcheck shell=busybox
# transactional-update installs into a new snapshot of the root, which the next boot uses.
snapshot_in() { sed -n 's|.*\.snapshots/\([0-9]*\)/snapshot.*|\1|p' | tail -n1; }
next_snapshot() { on_host btrfs subvolume get-default / | snapshot_in; }
running_snapshot() { on_host findmnt --noheadings --output FSROOT --target /usr | snapshot_in; }

transactional_list() { rpm_list --root "/.snapshots/$(next_snapshot)/snapshot"; }

transactional_refresh() { zypper_refresh; }

# zypper refuses to run an update on a read-only root, even one that only downloads.
transactional_download() { log "The updates are downloaded when they are installed, into a new snapshot."; }

# --continue keeps the changes of a snapshot that is not booted yet. Its own `patch` takes no category.
transactional_install() {
  set -- "$ZYPP" transactional-update --non-interactive --no-selfupdate --continue
  if [ "$OS_UPDATES" = all ]; then
    try "$@" up || install_failed
    return
  fi
  zypper_run ask --no-refresh --xmlout list-patches || query_failed
  tags | grep '^update .*status="needed"' | grep 'category="security"' | names | not_kept
  if [ -s /tmp/more ]; then
    # shellcheck disable=SC2046
    try "$@" pkg install $(sed 's/^/patch:/' /tmp/more) || install_failed
  fi
}

transactional_due() {
  local next
  next=$(next_snapshot)
  [ "$next" = "$(running_snapshot)" ] || due "snapshot $next is not booted yet"
}
