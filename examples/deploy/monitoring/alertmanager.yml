# Sends what is critical to PagerDuty, and the rest by mail. See docs/guides/page-on-call.md.
route:
  receiver: mail
  routes:
    - matchers: ['alertname=~"Fleetroll.*"']
      # A thousand clusters that fail alike are one page.
      group_by: [alertname, upgrade, reason]
      routes:
        - { matchers: ['alertname="FleetrollTest"'], receiver: pagerduty, continue: true }
        - { matchers: ['severity="critical"'], receiver: pagerduty }
        - { receiver: mail }

# The Prometheus rules for rollouts stay quiet where fleetroll has sent an alert of its own.
inhibit_rules:
  - source_matchers: ['alertname=~"FleetrollClusterFailed|FleetrollRolloutFailed"']
    target_matchers: ['alertname="FleetrollRolloutStopped"']
    equal: [upgrade]
  - source_matchers: ['alertname="FleetrollClusterStalled"']
    target_matchers: ['alertname="FleetrollClustersBlocked"']
    equal: [upgrade, reason]
  - source_matchers: ['alertname="FleetrollCredentialExpiring"']
    target_matchers: ['alertname="FleetrollCredentialDue"']

receivers:
  - name: pagerduty
    pagerduty_configs:
      - routing_key: YOUR-INTEGRATION-KEY
        severity: '{{ or .CommonLabels.severity "critical" }}'
  - name: mail
    email_configs:
      - to: platform@example.com
        from: alertmanager@example.com
        smarthost: smtp.example.com:587
        send_resolved: true
