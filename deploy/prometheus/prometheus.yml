global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# One job is one service (one consumer group). The dashboard and the alerts find jobs by the
# prefix stream-nb, so name a second service's job like stream-nb-fraud.
scrape_configs:
  - job_name: stream-nb
    # Compose's DNS gives one address for each replica. Elsewhere, list the workers under
    # static_configs, or use your platform's discovery.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8000
        refresh_interval: 5s
