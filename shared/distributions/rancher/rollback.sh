# shellcheck shell=busybox
# What both steps of a rollback of k3s or RKE2 share.
V=$KUBERNETES_VERSION
CACHE=$STATE/cache/$V
[ -n "$PROGRAM" ] || refuse "The program $DISTRIBUTION was not found on the node. Install $V by hand."
[ -n "$UNIT" ] || [ -n "$(main_processes)" ] || fail "$DISTRIBUTION is not running on this node. Start it."
NEW=${PROGRAM%/*}/.${PROGRAM##*/}.fleetroll

is_installed() { same_version "$(program_version "$PROGRAM")" "$V"; }
is_cached() { [ -s "$HOST$CACHE/sums" ] && (cd "$HOST$CACHE" && sha256sum -cs sums 2>/dev/null); }
not_at_hand() { refuse "The node has no intact copy of $V. Retry the rollback, which then takes it from that version's image."; }

# Puts the program beside its place, where programs are known to run: /var may be mounted noexec.
unpack() {
  rm -f "$HOST$NEW"
  cp "$HOST$CACHE/$DISTRIBUTION" "$HOST$NEW" || { rm -f "$HOST$NEW"; fail "$NEW could not be written. Make room there."; }
  chmod 755 "$HOST$NEW"
  same_version "$(program_version "$NEW")" "$V" || {
    rm -rf "$HOST$NEW" "$HOST$CACHE"
    refuse "The program in the image is not $V, or does not run on this node. Fix the image in the registry."
  }
}
