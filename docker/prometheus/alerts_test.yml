# Each alert is quiet for the 20 healthy minutes, and fires after the fault that follows them.
rule_files: [alerts.yml]
tests:
- interval: 1m
  input_series:
  - {series: 'deadpan_outage{server="delivery"}', values: 0+0x20 stale}
  - {series: 'deadpan_model_info{model="the HTTP API"}', values: 1+0x60}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanNoWorker}
  - eval_time: 55m
    alertname: DeadpanNoWorker
    exp_alerts:
    - exp_labels: {severity: page, server: delivery}
      exp_annotations: {summary: No worker is being scraped., runbook: docs/runbook.md#deadpannoworker}
- interval: 1m
  input_series:
  - {series: 'deadpan_outage{server="inference"}', values: 0+0x20 1+0x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanOutage}
  - eval_time: 55m
    alertname: DeadpanOutage
    exp_alerts:
    - exp_labels: {severity: page, server: inference}
      exp_annotations: {summary: Workers are waiting for a server., runbook: docs/runbook.md#deadpanoutage}
- interval: 1m
  input_series:
  - {series: 'deadpan_consumer_lag{partition="0"}', values: 0+0x20 0+500x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanFallingBehind}
  - eval_time: 55m
    alertname: DeadpanFallingBehind
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: Lag is large and not shrinking., runbook: docs/runbook.md#deadpanfallingbehind}
- interval: 1m
  input_series:
  - {series: deadpan_dead_letters_total, values: 0+0x20 0+5x40}
  - {series: 'deadpan_posts_total{outcome="scored"}', values: 0+100x61}
  - {series: 'deadpan_posts_total{outcome="passed_over"}', values: 0+9000x61}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanDeadLetters}
  - eval_time: 55m
    alertname: DeadpanDeadLetters
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: Over 1% of posts become dead letters., runbook: docs/runbook.md#deadpandeadletters}
- interval: 1m
  input_series:
  - {series: 'deadpan_skipped_parts_total{code="host_down"}', values: 0+0x20 0+9x40}
  - {series: 'deadpan_posts_total{outcome="scored"}', values: 0+100x61}
  - {series: 'deadpan_posts_total{outcome="passed_over"}', values: 0+9000x61}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanMediaUnreachable}
  - eval_time: 55m
    alertname: DeadpanMediaUnreachable
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: Over 2% of posts have unreachable media., runbook: docs/runbook.md#deadpanmediaunreachable}
- interval: 1m
  input_series:
  - {series: deadpan_cache_errors_total, values: 0+0x20 0+5x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanCacheFailing}
  - eval_time: 55m
    alertname: DeadpanCacheFailing
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: Calls to Redis keep failing., runbook: docs/runbook.md#deadpancachefailing}
- interval: 1m
  input_series:
  - {series: deadpan_sarcasm_probability_sum, values: 0+10x20 200+80x40}
  - {series: deadpan_sarcasm_probability_count, values: 0+100x61}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanScoreDrift}
  - eval_time: 55m
    alertname: DeadpanScoreDrift
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: The mean probability differs from that of the past day., runbook: docs/runbook.md#deadpanscoredrift}
- interval: 1m
  input_series:
  - {series: 'nv_inference_request_failure{model="a"}', values: 0+0x20 0+20x40}
  - {series: 'nv_inference_request_success{model="a"}', values: 0+100x61}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanTritonFailing}
  - eval_time: 55m
    alertname: DeadpanTritonFailing
    exp_alerts:
    - exp_labels: {severity: page, model: a}
      exp_annotations: {summary: Over 5% of a Triton model's requests fail., runbook: docs/runbook.md#deadpantritonfailing}
- interval: 1m
  input_series:
  - {series: 'up{job="triton"}', values: 1+0x20 0+0x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanTritonDown}
  - eval_time: 55m
    alertname: DeadpanTritonDown
    exp_alerts:
    - exp_labels: {severity: ticket, job: triton}
      exp_annotations: {summary: A Triton replica is not being scraped., runbook: docs/runbook.md#deadpantritondown}
- interval: 1m
  input_series:
  - {series: 'deadpan_posts_total{outcome="not_assessed"}', values: 0+5x20 100+100x40}
  - {series: 'deadpan_posts_total{outcome="scored"}', values: 0+100x20 2000+1x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanNothingToScore}
  - eval_time: 55m
    alertname: DeadpanNothingToScore
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: Over 90% of posts have nothing to score., runbook: docs/runbook.md#deadpannothingtoscore}
- interval: 1m
  input_series:
  - {series: 'deadpan_posts_total{outcome="passed_over"}', values: 0+900x61}
  - {series: 'deadpan_posts_total{outcome="scored"}', values: 0+100x20 2000+0x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanNearlyAllFiltered}
  - eval_time: 55m
    alertname: DeadpanNearlyAllFiltered
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: The mapping filters over 99% of events., runbook: docs/runbook.md#deadpannearlyallfiltered}
- interval: 1m
  input_series:
  - {series: 'deadpan_ambiguous_tombstones_total', values: 0+0x20 0+1x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanAmbiguousTombstones}
  - eval_time: 55m
    alertname: DeadpanAmbiguousTombstones
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: Tombstones arrive on an input topic that is not keyed by post id., runbook: docs/runbook.md#deadpanambiguoustombstones}
- interval: 1m
  input_series:
  - {series: 'deadpan_skipped_parts_total{code="image_model_unavailable"}', values: 0+0x20 0+1x40}
  alert_rule_test:
  - {eval_time: 20m, alertname: DeadpanImageModelUnavailable}
  - eval_time: 55m
    alertname: DeadpanImageModelUnavailable
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: Media is skipped because an image or speech model fails., runbook: docs/runbook.md#deadpanimagemodelunavailable}
