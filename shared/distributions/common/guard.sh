# shellcheck shell=sh
# A node that has gone back in this run is not given the release again. The record's first line is the run.
reverted=$(reach /var/lib/fleetroll/reverted)
if [ -n "${FLEETROLL_RUN:-}" ] && [ -f "$reverted" ] && [ "$(head -n 1 "$reverted")" = "$FLEETROLL_RUN" ]; then
  tail -n +2 "$reverted"
  exit 66
fi
