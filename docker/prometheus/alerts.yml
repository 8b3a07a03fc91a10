groups:
- name: deadpan
  rules:
  - alert: DeadpanNoWorker
    expr: absent(deadpan_outage{server="delivery"})
    for: 5m
    labels:
      severity: page
    annotations:
      summary: No worker is being scraped.
      runbook: docs/runbook.md#deadpannoworker
  - alert: DeadpanOutage
    expr: max by (server) (deadpan_outage) == 1
    for: 2m
    labels:
      severity: page
    annotations:
      summary: Workers are waiting for a server.
      runbook: docs/runbook.md#deadpanoutage
  - alert: DeadpanFallingBehind
    expr: sum(deadpan_consumer_lag) > 1000 and sum(deriv(deadpan_consumer_lag[10m])) >= 0
    for: 10m
    labels:
      severity: page
    annotations:
      summary: Lag is large and not shrinking.
      runbook: docs/runbook.md#deadpanfallingbehind
  - alert: DeadpanDeadLetters
    expr: sum(rate(deadpan_dead_letters_total[5m])) / sum(rate(deadpan_posts_total{outcome!="passed_over"}[5m])) > 0.01
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: Over 1% of posts become dead letters.
      runbook: docs/runbook.md#deadpandeadletters
  - alert: DeadpanMediaUnreachable
    expr: sum(rate(deadpan_skipped_parts_total{code=~"unreachable|fetch_timeout|host_down|forbidden_address"}[5m]))
      / sum(rate(deadpan_posts_total{outcome!="passed_over"}[5m])) > 0.02
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: Over 2% of posts have unreachable media.
      runbook: docs/runbook.md#deadpanmediaunreachable
  - alert: DeadpanCacheFailing
    expr: sum(rate(deadpan_cache_errors_total[5m])) > 0
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: Calls to Redis keep failing.
      runbook: docs/runbook.md#deadpancachefailing
  - alert: DeadpanScoreDrift
    expr: abs(sum(rate(deadpan_sarcasm_probability_sum[15m])) / sum(rate(deadpan_sarcasm_probability_count[15m]))
      - sum(rate(deadpan_sarcasm_probability_sum[1d])) / sum(rate(deadpan_sarcasm_probability_count[1d]))) > 0.1
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: The mean probability differs from that of the past day.
      runbook: docs/runbook.md#deadpanscoredrift
  - alert: DeadpanTritonFailing
    expr: sum by (model) (rate(nv_inference_request_failure[5m]))
      / (sum by (model) (rate(nv_inference_request_failure[5m])) + sum by (model) (rate(nv_inference_request_success[5m])))
      > 0.05
    for: 10m
    labels:
      severity: page
    annotations:
      summary: Over 5% of a Triton model's requests fail.
      runbook: docs/runbook.md#deadpantritonfailing
  - alert: DeadpanTritonDown
    expr: up{job="triton"} == 0
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: A Triton replica is not being scraped.
      runbook: docs/runbook.md#deadpantritondown
  - alert: DeadpanNothingToScore
    expr: sum(rate(deadpan_posts_total{outcome="not_assessed"}[5m]))
      / sum(rate(deadpan_posts_total{outcome=~"scored|not_assessed"}[5m])) > 0.9
    for: 10m
    labels:
      severity: page
    annotations:
      summary: Over 90% of posts have nothing to score.
      runbook: docs/runbook.md#deadpannothingtoscore
  - alert: DeadpanNearlyAllFiltered
    expr: sum(rate(deadpan_posts_total{outcome="passed_over"}[5m])) / sum(rate(deadpan_posts_total[5m])) > 0.99
    for: 10m
    labels:
      severity: page
    annotations:
      summary: The mapping filters over 99% of events.
      runbook: docs/runbook.md#deadpannearlyallfiltered
  - alert: DeadpanAmbiguousTombstones
    expr: sum(increase(deadpan_ambiguous_tombstones_total[30m])) > 0
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: Tombstones arrive on an input topic that is not keyed by post id.
      runbook: docs/runbook.md#deadpanambiguoustombstones
  - alert: DeadpanImageModelUnavailable
    expr: sum(rate(deadpan_skipped_parts_total{code=~"(image|speech)_model_unavailable"}[5m])) > 0
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: Media is skipped because an image or speech model fails.
      runbook: docs/runbook.md#deadpanimagemodelunavailable
