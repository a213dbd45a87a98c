# What to do about each alert is in docs/operations.md.
groups:
  - name: stream-nb
    rules:
      # A partition's counts follow it from worker to worker. As one series, they grow only once.
      - record: partition:stream_nb_events_total:max
        expr: max by (job, partition, outcome) (stream_nb_events_total)

      # A class counts once it has had 30 labels in the hour, so that one missed fraud is no alarm.
      - record: job_class:stream_nb_recall:1h
        expr: |
          sum by (job, class) (increase(stream_nb_class_correct_total[1h]))
          / (sum by (job, class) (increase(stream_nb_class_scored_total[1h])) >= 30)

      - record: job:stream_nb_balanced_accuracy:1h
        expr: |
          avg by (job) (job_class:stream_nb_recall:1h)
          and count by (job) (job_class:stream_nb_recall:1h) >= 2

      # A guesser's recall of a class is how often it names that class, however rare the class is.
      - record: job:stream_nb_chance:1h
        expr: |
          avg by (job) (
            sum by (job, class) (increase(stream_nb_predictions_total[1h]))
            and job_class:stream_nb_recall:1h
          ) / sum by (job) (increase(stream_nb_predictions_total[1h]))

      - alert: StreamNbNoBetterThanChance
        expr: job:stream_nb_balanced_accuracy:1h < 1.05 * job:stream_nb_chance:1h
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Balanced accuracy is {{ $value | humanizePercentage }}, no better than guessing."

      - alert: StreamNbGettingWorse
        expr: |
          job:stream_nb_balanced_accuracy:1h
          < avg_over_time(job:stream_nb_balanced_accuracy:1h[1d] offset 1h) - 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Balanced accuracy is {{ $value | humanizePercentage }}, over 10 points below the day before."

      - alert: StreamNbErrorDrift
        expr: sum by (job) (increase(stream_nb_error_drifts_total{role="champion"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: The error rate has risen.

      - alert: StreamNbFeatureDrift
        expr: max by (job, feature) (stream_nb_feature_drift_ratio) > 1
        labels: {severity: info}
        annotations:
          summary: "The values of {{ $labels.feature }} have shifted."

      # With under 100 labels a day, an hour without one means nothing.
      - alert: StreamNbLabelsStopped
        expr: |
          sum by (job) (increase(partition:stream_nb_events_total:max{outcome="labelled"}[1h])) == 0
          and sum by (job) (increase(partition:stream_nb_events_total:max{outcome="labelled"}[1d])) >= 100
          and sum by (job) (increase(partition:stream_nb_events_total:max{outcome="predicted"}[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events are arriving, but no label has for an hour.

      - record: job:stream_nb_lag_records:sum
        expr: sum by (job) (max by (job, partition) (stream_nb_lag_records))

      - alert: StreamNbLagGrowing
        expr: |
          job:stream_nb_lag_records:sum > 1000
          and deriv(job:stream_nb_lag_records:sum[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The workers are {{ $value | humanize }} records behind, and losing ground."

      - alert: StreamNbWaitingEventsEvicted
        expr: sum by (job) (increase(partition:stream_nb_events_total:max{outcome="evicted"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Events were evicted for lack of room before their wait for a label had ended.

      - alert: StreamNbCheckpointStale
        expr: max by (job, partition) (stream_nb_checkpoint_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} has had no checkpoint for {{ $value | humanizeDuration }}."

      - alert: StreamNbDeadLettersRising
        expr: |
          sum by (job) (increase(partition:stream_nb_events_total:max{outcome="rejected"}[10m]))
          > 10 + 0.01 * sum by (job) (increase(partition:stream_nb_events_total:max{outcome="predicted"}[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the input is going to the dead-letter topic.

      # Discovery forgets a stopped worker, so having none left is a case of its own.
      - alert: StreamNbWorkerDown
        expr: |
          up{job=~"stream-nb.*"} == 0
          or stream_nb_healthy == 0
          or absent(up{job=~"stream-nb.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.instance }}Worker {{ . }} is down or stuck{{ else }}No worker is running{{ end }}."

      - alert: StreamNbWorkerStalled
        expr: stream_nb_stalled == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} makes no progress, or a transaction hangs."

      - alert: StreamNbWorkerNotReady
        expr: stream_nb_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} is still waiting for Kafka, or restoring."
