# For `promtool test rules`. Each alert has a series that fires it and one that must not.
rule_files: [../../deploy/alerts.yaml, ../../deploy/chart/files/caller-alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'informerd_cache_synced{resource="stuck"}', values: 0+0x40}
      - {series: 'informerd_cache_synced{resource="slow"}', values: 0+0x8 1+0x31}
      - {series: 'informerd_cache_staleness_seconds{resource="cut"}', values: 0+60x40}
      - {series: 'informerd_cache_staleness_seconds{resource="blip"}', values: 0+60x4 0+0x35}
      - {series: 'informerd_cache_relists_total{resource="loop"}', values: 0+1x40}
      - {series: 'informerd_cache_relists_total{resource="restart"}', values: 0+0x9 50+0x30}
      - {series: 'informerd_cache_resets_total{resource="behind"}', values: 0+1x40}
      - {series: 'informerd_cache_resets_total{resource="failover"}', values: 0+0x17 100+0x22}
      - {series: 'informerd_reconcile_total{name="broken", result="error"}', values: 0+9x40}
      - {series: 'informerd_reconcile_total{name="broken", result="success"}', values: 0+1x40}
      - {series: 'informerd_reconcile_total{name="conflicts", result="error"}', values: 0+1x40}
      - {series: 'informerd_reconcile_total{name="conflicts", result="success"}', values: 0+9x40}
      - series: informerd_workqueue_longest_running_processor_seconds{name="hung"}
        values: 0+60x40
      - series: informerd_workqueue_longest_running_processor_seconds{name="busy"}
        values: 90+0x40
    alert_rule_test:
      - {alertname: InformerdCacheNotSynced, eval_time: 8m, exp_alerts: []}
      - alertname: InformerdCacheNotSynced
        eval_time: 11m
        exp_alerts:
          - exp_labels: {resource: stuck, severity: warning}
            exp_annotations: {summary: "The cache of stuck has not synced, so reads of it fail."}

      - {alertname: InformerdCacheStale, eval_time: 4m, exp_alerts: []}
      - alertname: InformerdCacheStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {resource: cut, severity: critical}
            exp_annotations: {summary: The cache of cut has missed changes for over 5 minutes.}

      - alertname: InformerdRelistingOften
        eval_time: 25m
        exp_alerts:
          - exp_labels: {resource: loop, severity: warning}
            exp_annotations: {summary: The cache of loop keeps being listed again.}

      - alertname: InformerdWatchersFallingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {resource: behind, severity: warning}
            exp_annotations: {summary: Watchers of behind keep needing a new snapshot.}

      - alertname: InformerdReconcilesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {name: broken, severity: warning}
            exp_annotations: {summary: Most reconciles of the queue broken fail.}

      - alertname: InformerdReconcileStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: {name: hung, severity: warning}
            exp_annotations:
              summary: A worker of the queue hung has held a key for over 10 minutes.

  - interval: 1m
    input_series:
      - {series: 'informerd_config_last_reload_successful{pod="refused"}', values: 1 0x10}
      - {series: 'informerd_config_last_reload_successful{pod="mended"}', values: 1 0 0 1x8}
    alert_rule_test:
      - alertname: InformerdConfigRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: {pod: refused, severity: warning}
            exp_annotations:
              summary: The config file has a mistake, so informerd would not start again.

  - interval: 1m
    input_series:
      - {series: 'informerd_cache_expression_errors_total{resource="always"}', values: 0+1x40}
      - {series: 'informerd_cache_expression_errors_total{resource="once"}', values: 0+0x17 9+0x22}
      - {series: 'informerd_caller_refusals_total{caller="greedy", limit="maxStreams"}', values: 0+1x40}
      - {series: 'informerd_caller_refusals_total{caller="burst", limit="maxStreams"}', values: 0+0x17 9+0x22}
      - {series: 'informerd_caller_usage{caller="greedy", limit="maxStreams"}', values: 90+0x40}
      - {series: 'informerd_caller_limit{caller="greedy", limit="maxStreams"}', values: 100+0x40}
      - {series: 'informerd_caller_usage{caller="large", limit="maxStreams"}', values: 90+0x40}
      - {series: 'informerd_caller_limit{caller="large", limit="maxStreams"}', values: 1000+0x40}
    alert_rule_test:
      - alertname: InformerdExpressionsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {resource: always, severity: warning}
            exp_annotations: {summary: An expression keeps failing on objects of always.}

      - alertname: InformerdCallerRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {caller: greedy, limit: maxStreams, severity: warning}
            exp_annotations: {summary: greedy keeps being refused at its limit maxStreams.}

      - alertname: InformerdCallerNearLimit
        eval_time: 31m
        exp_alerts:
          - exp_labels: {caller: greedy, limit: maxStreams, severity: info}
            exp_annotations: {summary: greedy uses over 80% of its limit maxStreams.}
