# More rules, for an informerd that several callers share. docs/troubleshooting.md says what to do about each.
groups:
  - name: informerd-callers
    rules:
      - alert: InformerdCallerRefused
        expr: increase(informerd_caller_refusals_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.caller }} keeps being refused at its limit {{ $labels.limit }}."

      - alert: InformerdCallerNearLimit
        expr: informerd_caller_usage / informerd_caller_limit > 0.8
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.caller }} uses over 80% of its limit {{ $labels.limit }}."
