# A counter with a new label starts at 1, which increase() cannot see. Hence each `unless … offset`.
groups:
  - name: headrace
    rules:
      - alert: HeadraceDown
        expr: up{job="headrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Headrace at {{ $labels.instance }} does not answer"
      - alert: HeadraceFlowDegraded
        expr: headrace_flow_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The flow {{ $labels.flow }} is stopped or degraded; the console and /readyz say why"
      - alert: HeadraceDeadLetters
        expr: increase(headrace_records_dead_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The sink {{ $labels.sink }} of {{ $labels.flow }} has new dead letters"
      - alert: HeadraceLagGrowing
        expr: >-
          headrace_lag > 100 and deriv(headrace_lag[15m]) > 0
          unless on (flow) headrace_flow_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.flow }} is falling behind its trigger {{ $labels.trigger }}"
      - alert: HeadraceFilesHeld
        expr: headrace_files_held > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Files of {{ $labels.flow }} wait for a person"
      - alert: HeadraceWebhooksRefused
        expr: >-
          increase(headrace_webhook_requests_total{status=~"429|5.."}[10m]) > 0
          or (headrace_webhook_requests_total{status=~"429|5.."}
          unless headrace_webhook_requests_total offset 10m)
        labels: {severity: critical}
        annotations:
          summary: "The webhook of {{ $labels.flow }} answers {{ $labels.status }}"
      - alert: HeadraceRunFailed
        expr: >-
          increase(headrace_runs_total{state="FAILED"}[15m]) > 0
          or (headrace_runs_total{state="FAILED"} unless headrace_runs_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.flow }} failed"
      - alert: HeadraceRunsPilingUp
        expr: >-
          headrace_runs_queued > 10 and deriv(headrace_runs_queued[15m]) > 0
          unless on (flow) headrace_flow_paused == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Runs of {{ $labels.flow }} are queued faster than they end"
      - alert: HeadraceOverloaded
        expr: histogram_quantile(0.9, rate(headrace_event_loop_delay_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Headrace at {{ $labels.instance }} is short of CPU"
