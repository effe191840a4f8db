# For `promtool test rules`: each alert fires for a sick cluster, and not for the well one beside it.
rule_files: [alerts.yaml]
tests:
  - input_series:
      - {series: 'varve_build_info{job="sick", instance="a"}', values: 1x5 stale}
      - {series: 'varve_build_info{job="well", instance="b"}', values: 1x40}
      - {series: 'varve_ready{job="sick", instance="a"}', values: 1x5 stale}
      - {series: 'varve_ready{job="well", instance="b"}', values: 1x40}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveUnavailable", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_build_info{job="sick", instance="a"}', values: 1x5 stale}
      - {series: 'varve_build_info{job="well", instance="b"}', values: 1x40}
      - {series: 'up{job="sick", instance="a"}', values: 1x5 0x34}
      - {series: 'up{job="well", instance="b"}', values: 1x40}
      - {series: 'up{job="other", instance="c"}', values: 0x40}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveFrontendDown", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_ready{job="sick", instance="a"}', values: 1x5 0x34}
      - {series: 'varve_ready{job="well", instance="b"}', values: 1x27 0x1 1x10}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveFrontendNotReady", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_journal_term{job="sick", instance="a"}', values: 1+2x40}
      - {series: 'varve_journal_term{job="well", instance="b"}', values: 1x22 2 3 4x15}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveSequencerFlapping", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_tls_certificate_expiry_timestamp_seconds{job="sick", instance="a"}', values: 86400x40}
      - {series: 'varve_tls_certificate_expiry_timestamp_seconds{job="well", instance="b"}', values: 2592000x40}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveCertificateExpiring", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_damaged_reads_total{job="sick", instance="a"}', values: 0x25 1x14}
      - {series: 'varve_damaged_reads_total{job="well", instance="b"}', values: 0x40}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveDamagedObject", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_store_requests_total{job="sick", instance="a", store="bucket", outcome="ok"}', values: 0+100x40}
      - {series: 'varve_store_requests_total{job="well", instance="b", store="bucket", outcome="ok"}', values: 0+100x40}
      - {series: 'varve_store_requests_total{job="sick", instance="a", store="bucket", outcome="error"}', values: 0+10x40}
      - {series: 'varve_store_requests_total{job="well", instance="b", store="bucket", outcome="error"}', values: 0+1x40}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveStoreErrors", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_journal_commit_seconds_bucket{job="sick", instance="a", le="0.512"}', values: 0+50x40}
      - {series: 'varve_journal_commit_seconds_bucket{job="well", instance="b", le="0.512"}', values: 0+100x40}
      - {series: 'varve_journal_commit_seconds_bucket{job="sick", instance="a", le="2.048"}', values: 0+100x40}
      - {series: 'varve_journal_commit_seconds_bucket{job="well", instance="b", le="2.048"}', values: 0+100x40}
      - {series: 'varve_journal_commit_seconds_bucket{job="sick", instance="a", le="+Inf"}', values: 0+100x40}
      - {series: 'varve_journal_commit_seconds_bucket{job="well", instance="b", le="+Inf"}', values: 0+100x40}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveSlowCommits", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_unmerged_age_seconds{job="sick", instance="a"}', values: 0+60x40}
      - {series: 'varve_unmerged_age_seconds{job="well", instance="b"}', values: 30x40}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveMergeBehind", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_merge_failures_total{job="sick", instance="a"}', values: 0+2x40}
      - {series: 'varve_merge_failures_total{job="well", instance="b"}', values: 0x20 1x19}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveMergeFailing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_produce_stalls_total{job="sick", instance="a"}', values: 0+1x40}
      - {series: 'varve_produce_stalls_total{job="well", instance="b"}', values: 0x27 1x12}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveProduceStalled", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_client_memory_waiters{job="sick", instance="a"}', values: 5x40}
      - {series: 'varve_client_memory_waiters{job="well", instance="b"}', values: 0x28 9 0x10}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveClientMemoryShort", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]

  - input_series:
      - {series: 'varve_group_lag_max_offsets{job="sick", instance="a", state="active"}', values: 200000+1000x40}
      - {series: 'varve_group_lag_max_offsets{job="well", instance="b", state="active"}', values: 900000-1000x40}
      - {series: 'varve_group_lag_max_offsets{job="sick", instance="a", state="empty"}', values: 0x40}
      - {series: 'varve_group_lag_max_offsets{job="well", instance="b", state="empty"}', values: 200000+1000x40}
    interval: 1m
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="VarveGroupFallingBehind", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
