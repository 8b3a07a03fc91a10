global: { scrape_interval: 15s, evaluation_interval: 15s }
rule_files: [alerts.yml]
scrape_configs:
  - job_name: deadpan
    dns_sd_configs: [{ names: [worker], type: A, port: 9464 }]
  - job_name: deadpan-api
    dns_sd_configs: [{ names: [api], type: A, port: 8080 }]
  - job_name: triton
    dns_sd_configs: [{ names: [triton], type: A, port: 8002 }]
