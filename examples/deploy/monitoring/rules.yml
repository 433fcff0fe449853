# Alert rules for `fleetroll serve`. To test them: promtool test rules rules.test.yml
# Every name begins with Fleetroll, which no silence hook matches.
groups:
  - name: fleetroll
    rules:
      - alert: FleetrollDown
        expr: absent(up{job="fleetroll"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: fleetroll does not answer, so no rollout moves and no alert is resolved
          runbook: docs/guides/monitor-fleetroll.md#fleetrolldown
      - alert: FleetrollScrapeLacksToken
        expr: count(fleetroll_rollout_phase) unless count(fleetroll_notifications_failing)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: fleetroll is scraped without a token, so some of these rules cannot fire
          runbook: docs/guides/monitor-fleetroll.md#fleetrollscrapelackstoken
      - alert: FleetrollHandlerFailing
        expr: increase(fleetroll_handler_errors_total[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The handler {{ $labels.handler }} keeps failing
          runbook: docs/guides/monitor-fleetroll.md#fleetrollhandlerfailing
      - alert: FleetrollQueueLagging
        expr: fleetroll_queue_lag_seconds > 120
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Messages wait for minutes before they are handled
          runbook: docs/guides/monitor-fleetroll.md#fleetrollqueuelagging
      - alert: FleetrollNotificationsFailing
        expr: fleetroll_notifications_failing == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A receiver of Upgrade {{ $labels.upgrade }} does not accept its notifications
          runbook: docs/guides/monitor-fleetroll.md#fleetrollnotificationsfailing

  # For Upgrades with no `alertmanager` receiver, whose own alerts also name the cluster.
  - name: fleetroll-rollouts
    rules:
      - alert: FleetrollRolloutStopped
        expr: max by (upgrade) (fleetroll_rollout_phase{phase="Failed"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The rollout of Upgrade {{ $labels.upgrade }} has failed
          runbook: docs/guides/monitor-fleetroll.md#fleetrollrolloutstopped
      - alert: FleetrollClustersBlocked
        expr: >-
          sum by (upgrade, reason) (fleetroll_stage_reason_clusters{phase="Blocked", reason!~"OutsideWindow|Frozen|Paused|Held"})
          unless on (upgrade) fleetroll_rollout_phase{phase="Aborted"} == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Clusters of Upgrade {{ $labels.upgrade }} are blocked by {{ $labels.reason }}
          runbook: docs/guides/monitor-fleetroll.md#fleetrollclustersblocked
      - alert: FleetrollCredentialDue
        expr: fleetroll_credential_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A cluster's credential expires within a week, or has expired
          runbook: docs/guides/monitor-fleetroll.md#fleetrollcredentialdue
