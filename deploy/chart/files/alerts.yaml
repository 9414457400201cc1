# Prometheus alert rules for informerd. docs/troubleshooting.md says what to do about each.
groups:
  - name: informerd
    rules:
      - alert: InformerdCacheNotSynced
        expr: informerd_cache_synced == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The cache of {{ $labels.resource }} has not synced, so reads of it fail."

      - alert: InformerdCacheStale
        expr: informerd_cache_staleness_seconds > 300
        labels:
          severity: critical
        annotations:
          summary: "The cache of {{ $labels.resource }} has missed changes for over 5 minutes."

      - alert: InformerdRelistingOften
        expr: increase(informerd_cache_relists_total[15m]) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The cache of {{ $labels.resource }} keeps being listed again."

      - alert: InformerdWatchersFallingBehind
        expr: increase(informerd_cache_resets_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Watchers of {{ $labels.resource }} keep needing a new snapshot."

      - alert: InformerdConfigRefused
        expr: informerd_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The config file has a mistake, so informerd would not start again."

      - alert: InformerdReconcilesFailing
        expr: >-
          sum without (result) (rate(informerd_reconcile_total{result="error"}[5m]))
          / sum without (result) (rate(informerd_reconcile_total[5m])) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Most reconciles of the queue {{ $labels.name }} fail."

      - alert: InformerdReconcileStuck
        expr: informerd_workqueue_longest_running_processor_seconds > 600
        labels:
          severity: warning
        annotations:
          summary: "A worker of the queue {{ $labels.name }} has held a key for over 10 minutes."

      - alert: InformerdExpressionsFailing
        expr: increase(informerd_cache_expression_errors_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "An expression keeps failing on objects of {{ $labels.resource }}."
