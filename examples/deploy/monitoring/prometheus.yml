# Scrapes `fleetroll serve`, and loads the alert rules. See docs/guides/monitor-fleetroll.md.
rule_files: [rules.yml]

scrape_configs:
  - job_name: fleetroll
    # Made by: fleetroll token create prometheus --role viewer
    authorization: { credentials_file: fleetroll-token }
    static_configs:
      - targets: ["127.0.0.1:7600"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
