# Alerts for Varve. docs/operations.md has a section for each, under its name.
# A cluster is the frontends that share `job` and, if there is one, `namespace`.
groups:
  - name: varve-availability
    rules:
      - alert: VarveUnavailable
        expr: |
          max by (namespace, job) (max_over_time(varve_build_info[6h]))
          unless max by (namespace, job) (varve_ready) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No frontend of {{ $labels.job }} is ready.
          runbook: docs/operations.md#varveunavailable

      - alert: VarveFrontendDown
        expr: up == 0 and on (namespace, job, instance) max_over_time(varve_build_info[6h])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: docs/operations.md#varvefrontenddown

      - alert: VarveFrontendNotReady
        expr: varve_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, but cannot serve clients."
          runbook: docs/operations.md#varvefrontendnotready

      - alert: VarveSequencerFlapping
        expr: |
          max by (namespace, job) (varve_journal_term)
          - max by (namespace, job) (varve_journal_term offset 10m) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sequencer of {{ $labels.job }} changed {{ $value }} times in 10 minutes.
          runbook: docs/operations.md#varvesequencerflapping

      - alert: VarveCertificateExpiring
        expr: min by (namespace, job) (varve_tls_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The TLS certificate of {{ $labels.job }} has {{ $value | humanizeDuration }} left.
          runbook: docs/operations.md#varvecertificateexpiring

  - name: varve-storage
    rules:
      - alert: VarveDamagedObject
        expr: sum by (namespace, job) (increase(varve_damaged_reads_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} found an object missing or corrupt."
          runbook: docs/operations.md#varvedamagedobject

      - alert: VarveStoreErrors
        expr: |
          sum by (namespace, job, store) (rate(varve_store_requests_total{outcome=~"error|timeout"}[5m]))
          / sum by (namespace, job, store) (rate(varve_store_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests from {{ $labels.job }} to its {{ $labels.store }} fail."
          runbook: docs/operations.md#varvestoreerrors

      - alert: VarveSlowCommits
        expr: histogram_quantile(0.99, sum by (namespace, job, le) (rate(varve_journal_commit_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1% of commits in {{ $labels.job }} take over {{ $value | humanizeDuration }}.
          runbook: docs/operations.md#varveslowcommits

      - alert: VarveMergeBehind
        expr: max by (namespace, job) (varve_unmerged_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Data in {{ $labels.job }} has awaited a merge for {{ $value | humanizeDuration }}.
          runbook: docs/operations.md#varvemergebehind

      - alert: VarveMergeFailing
        expr: sum by (namespace, job) (increase(varve_merge_failures_total[10m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Merges or compactions in {{ $labels.job }} keep failing.
          runbook: docs/operations.md#varvemergefailing

      - alert: VarveProduceStalled
        expr: |
          sum by (namespace, job) (increase(varve_produce_stalls_total[5m])) > 0
          or max by (namespace, job) (varve_unmerged_bytes) >= 3 * 2 ^ 30
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Producers of {{ $labels.job }} are waiting for merges.
          runbook: docs/operations.md#varveproducestalled

  - name: varve-clients
    rules:
      - alert: VarveClientMemoryShort
        expr: avg_over_time(varve_client_memory_waiters[5m]) > 1 or increase(varve_client_evictions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Clients of {{ $labels.instance }} wait for memory, or are dropped to make room.
          runbook: docs/operations.md#varveclientmemoryshort

      - alert: VarveGroupFallingBehind
        expr: |
          max by (namespace, job) (varve_group_lag_max_offsets{state="active"}) > 100000
          and max by (namespace, job) (varve_group_lag_max_offsets{state="active"})
          > max by (namespace, job) (varve_group_lag_max_offsets{state="active"} offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A group of {{ $labels.job }} is {{ $value | humanize }} offsets behind, and losing ground.
          runbook: docs/operations.md#varvegroupfallingbehind
