# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: "FleetrollDown: a restart is no outage, and a lasting one is"
    interval: 1m
    input_series:
      - series: up{job="fleetroll"}
        values: 1 0 0 1x6 0x10
    alert_rule_test:
      - { alertname: FleetrollDown, eval_time: 4m, exp_alerts: [] }
      - alertname: FleetrollDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: fleetroll does not answer, so no rollout moves and no alert is resolved
              runbook: docs/guides/monitor-fleetroll.md#fleetrolldown

  - name: "FleetrollDown: a target that is gone counts as down"
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x10
    alert_rule_test:
      - { alertname: FleetrollDown, eval_time: 4m, exp_alerts: [] }
      - alertname: FleetrollDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: fleetroll does not answer, so no rollout moves and no alert is resolved
              runbook: docs/guides/monitor-fleetroll.md#fleetrolldown

  - name: "FleetrollScrapeLacksToken: once the metrics that need one are gone"
    interval: 1m
    input_series:
      - series: fleetroll_rollout_phase{upgrade="os", phase="Running"}
        values: 1x40
      - series: fleetroll_notifications_failing{upgrade="os"}
        values: 0x20 stale
    alert_rule_test:
      - { alertname: FleetrollScrapeLacksToken, eval_time: 20m, exp_alerts: [] }
      - alertname: FleetrollScrapeLacksToken
        eval_time: 38m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: fleetroll is scraped without a token, so some of these rules cannot fire
              runbook: docs/guides/monitor-fleetroll.md#fleetrollscrapelackstoken

  - name: "FleetrollHandlerFailing: one error is tried again, and steady ones fire"
    interval: 1m
    input_series:
      - series: fleetroll_handler_errors_total{handler="notify"}
        values: 0 1x40
      - series: fleetroll_handler_errors_total{handler="sweep"}
        values: 0+1x40
    alert_rule_test:
      - { alertname: FleetrollHandlerFailing, eval_time: 14m, exp_alerts: [] }
      - alertname: FleetrollHandlerFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: { handler: sweep, severity: warning }
            exp_annotations:
              summary: The handler sweep keeps failing
              runbook: docs/guides/monitor-fleetroll.md#fleetrollhandlerfailing

  - name: "FleetrollQueueLagging: a short wait is usual"
    interval: 1m
    input_series:
      - series: fleetroll_queue_lag_seconds
        values: 60x15 300x15
    alert_rule_test:
      - { alertname: FleetrollQueueLagging, eval_time: 15m, exp_alerts: [] }
      - alertname: FleetrollQueueLagging
        eval_time: 27m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Messages wait for minutes before they are handled
              runbook: docs/guides/monitor-fleetroll.md#fleetrollqueuelagging

  - name: "FleetrollNotificationsFailing: only the Upgrade whose receiver stays down"
    interval: 1m
    input_series:
      - series: fleetroll_notifications_failing{upgrade="os"}
        values: 1x5 0x20
      - series: fleetroll_notifications_failing{upgrade="k3s"}
        values: 1x25
    alert_rule_test:
      - { alertname: FleetrollNotificationsFailing, eval_time: 14m, exp_alerts: [] }
      - alertname: FleetrollNotificationsFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { upgrade: k3s, severity: warning }
            exp_annotations:
              summary: A receiver of Upgrade k3s does not accept its notifications
              runbook: docs/guides/monitor-fleetroll.md#fleetrollnotificationsfailing

  - name: "FleetrollRolloutStopped: only the rollout that has failed"
    interval: 1m
    input_series:
      - series: fleetroll_rollout_phase{upgrade="os", phase="Running"}
        values: 1x10
      - series: fleetroll_rollout_phase{upgrade="os", phase="Failed"}
        values: 0x10
      - series: fleetroll_rollout_phase{upgrade="k3s", phase="Failed"}
        values: 1x10
    alert_rule_test:
      - { alertname: FleetrollRolloutStopped, eval_time: 4m, exp_alerts: [] }
      - alertname: FleetrollRolloutStopped
        eval_time: 6m
        exp_alerts:
          - exp_labels: { upgrade: k3s, severity: critical }
            exp_annotations:
              summary: The rollout of Upgrade k3s has failed
              runbook: docs/guides/monitor-fleetroll.md#fleetrollrolloutstopped

  - name: "FleetrollClustersBlocked: one alert for all stages, and none for a freeze or an aborted rollout"
    interval: 1m
    input_series:
      - series: fleetroll_stage_reason_clusters{upgrade="k3s", stage="a", phase="Blocked", reason="Unreachable"}
        values: 2x70
      - series: fleetroll_stage_reason_clusters{upgrade="k3s", stage="b", phase="Blocked", reason="Unreachable"}
        values: 1x70
      - series: fleetroll_stage_reason_clusters{upgrade="k3s", stage="b", phase="Blocked", reason="Frozen"}
        values: 9x70
      - series: fleetroll_stage_reason_clusters{upgrade="os", stage="a", phase="Blocked", reason="Unreachable"}
        values: 1x70
      - series: fleetroll_rollout_phase{upgrade="k3s", phase="Aborted"}
        values: 0x70
      - series: fleetroll_rollout_phase{upgrade="os", phase="Aborted"}
        values: 1x70
    alert_rule_test:
      - { alertname: FleetrollClustersBlocked, eval_time: 59m, exp_alerts: [] }
      - alertname: FleetrollClustersBlocked
        eval_time: 61m
        exp_alerts:
          - exp_labels: { upgrade: k3s, reason: Unreachable, severity: warning }
            exp_annotations:
              summary: Clusters of Upgrade k3s are blocked by Unreachable
              runbook: docs/guides/monitor-fleetroll.md#fleetrollclustersblocked

  - name: "FleetrollCredentialDue: from a week before, which here is after 30 minutes"
    interval: 1m
    input_series:
      - series: fleetroll_credential_expiry_timestamp_seconds
        values: 606600x50
    alert_rule_test:
      - { alertname: FleetrollCredentialDue, eval_time: 30m, exp_alerts: [] }
      - alertname: FleetrollCredentialDue
        eval_time: 47m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A cluster's credential expires within a week, or has expired
              runbook: docs/guides/monitor-fleetroll.md#fleetrollcredentialdue
