# promtool test rules tests/deploy/alerts_test.yml
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: never predicting fraud is 99.9% accurate and no better than chance; finding 40% is fine
    interval: 1m
    input_series:
      - {series: 'stream_nb_predictions_total{job="blind", class="ok"}', values: 0+1001x90}
      - {series: 'stream_nb_predictions_total{job="blind", class="fraud"}', values: 0x90}
      - {series: 'stream_nb_class_scored_total{job="blind", class="ok"}', values: 0+1000x90}
      - {series: 'stream_nb_class_correct_total{job="blind", class="ok"}', values: 0+1000x90}
      - {series: 'stream_nb_class_scored_total{job="blind", class="fraud"}', values: 0+1x90}
      - {series: 'stream_nb_class_correct_total{job="blind", class="fraud"}', values: 0x90}
      - {series: 'stream_nb_predictions_total{job="good", class="ok"}', values: 0+980.6x90}
      - {series: 'stream_nb_predictions_total{job="good", class="fraud"}', values: 0+20.4x90}
      - {series: 'stream_nb_class_scored_total{job="good", class="ok"}', values: 0+1000x90}
      - {series: 'stream_nb_class_correct_total{job="good", class="ok"}', values: 0+980x90}
      - {series: 'stream_nb_class_scored_total{job="good", class="fraud"}', values: 0+1x90}
      - {series: 'stream_nb_class_correct_total{job="good", class="fraud"}', values: 0+0.4x90}
      - {series: 'stream_nb_predictions_total{job="one-miss", class="ok"}', values: 0+1000x90}
      - {series: 'stream_nb_predictions_total{job="one-miss", class="fraud"}', values: 0x90}
      - {series: 'stream_nb_class_scored_total{job="one-miss", class="ok"}', values: 0+1000x90}
      - {series: 'stream_nb_class_correct_total{job="one-miss", class="ok"}', values: 0+1000x90}
      - {series: 'stream_nb_class_scored_total{job="one-miss", class="fraud"}', values: 0x40 1x50}
      - {series: 'stream_nb_class_correct_total{job="one-miss", class="fraud"}', values: 0x90}
    alert_rule_test:
      - {alertname: StreamNbNoBetterThanChance, eval_time: 20m, exp_alerts: []}
      - alertname: StreamNbNoBetterThanChance
        eval_time: 80m
        exp_alerts:
          - exp_labels: {job: blind, severity: critical}
            exp_annotations: {summary: "Balanced accuracy is 50%, no better than guessing."}

  - name: with many rare classes, 40% recall of the two common ones is better than chance
    interval: 1m
    input_series:
      - {series: 'stream_nb_predictions_total{job="a", class="x"}', values: 0+10x90}
      - {series: 'stream_nb_predictions_total{job="a", class="y"}', values: 0+10x90}
      - {series: 'stream_nb_predictions_total{job="a", class="rare"}', values: 0+80x90}
      - {series: 'stream_nb_class_scored_total{job="a", class="x"}', values: 0+10x90}
      - {series: 'stream_nb_class_scored_total{job="a", class="y"}', values: 0+10x90}
      - {series: 'stream_nb_class_correct_total{job="a", class="x"}', values: 0+4x90}
      - {series: 'stream_nb_class_correct_total{job="a", class="y"}', values: 0+4x90}
    alert_rule_test:
      - {alertname: StreamNbNoBetterThanChance, eval_time: 80m, exp_alerts: []}

  - name: one class's recall falls from 90% to 40%
    interval: 1m
    input_series:
      - {series: 'stream_nb_class_scored_total{job="a", class="x"}', values: 0+100x300}
      - {series: 'stream_nb_class_correct_total{job="a", class="x"}', values: 0+90x300}
      - {series: 'stream_nb_class_scored_total{job="a", class="y"}', values: 0+100x300}
      - {series: 'stream_nb_class_correct_total{job="a", class="y"}', values: 0+90x199 18000+40x100}
    alert_rule_test:
      - {alertname: StreamNbGettingWorse, eval_time: 199m, exp_alerts: []}
      - alertname: StreamNbGettingWorse
        eval_time: 280m
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations:
              summary: Balanced accuracy is 65%, over 10 points below the day before.

  - name: drift in the champion's errors and in a feature; a challenger's is no alert
    interval: 1m
    input_series:
      - {series: 'stream_nb_error_drifts_total{job="a", role="champion"}', values: 0x9 1x30}
      - {series: 'stream_nb_error_drifts_total{job="b", role="challenger"}', values: 0x9 1x30}
      - {series: 'stream_nb_feature_drift_ratio{job="a", feature="amount"}', values: 0.2x9 1.5x30}
      - {series: 'stream_nb_feature_drift_ratio{job="a", feature="age"}', values: 0.9x40}
    alert_rule_test:
      - alertname: StreamNbErrorDrift
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: a, severity: info}
            exp_annotations: {summary: The error rate has risen.}
      - {alertname: StreamNbErrorDrift, eval_time: 30m, exp_alerts: []}
      - alertname: StreamNbFeatureDrift
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: a, feature: amount, severity: info}
            exp_annotations: {summary: The values of amount have shifted.}

  - name: labels stop while events go on; an idle service and one with few labels are fine
    interval: 1m
    input_series:
      - {series: 'stream_nb_events_total{job="a", outcome="predicted"}', values: 0+100x100}
      - {series: 'stream_nb_events_total{job="a", outcome="labelled"}', values: 0+50x10 500x90}
      - {series: 'stream_nb_events_total{job="idle", outcome="predicted"}', values: 0+50x10 500x90}
      - {series: 'stream_nb_events_total{job="idle", outcome="labelled"}', values: 0+50x10 500x90}
      - {series: 'stream_nb_events_total{job="few", outcome="predicted"}', values: 0+100x100}
      - {series: 'stream_nb_events_total{job="few", outcome="labelled"}', values: 0 3x100}
    alert_rule_test:
      - {alertname: StreamNbLabelsStopped, eval_time: 60m, exp_alerts: []}
      - alertname: StreamNbLabelsStopped
        eval_time: 90m
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations: {summary: "Events are arriving, but no label has for an hour."}

  - name: lag grows; a backlog that shrinks is fine
    interval: 1m
    input_series:
      - {series: 'stream_nb_lag_records{job="a", partition="0"}', values: 0+400x30}
      - {series: 'stream_nb_lag_records{job="a", partition="1"}', values: 0+100x30}
      - {series: 'stream_nb_lag_records{job="b", partition="0"}', values: 900000-1000x30}
    alert_rule_test:
      - alertname: StreamNbLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations: {summary: "The workers are 10k records behind, and losing ground."}

  - name: evictions; a partition that moves and comes back with its old count brings none
    interval: 1m
    input_series:
      - {series: 'stream_nb_events_total{job="b", outcome="evicted", instance="1"}', values: 7x4 stale _x3 7x30}
      - {series: 'stream_nb_events_total{job="b", outcome="evicted", instance="2"}', values: _x5 7x3 stale}
      - {series: 'stream_nb_events_total{job="a", outcome="evicted"}', values: 0x9 7x30}
    alert_rule_test:
      - {alertname: StreamNbWaitingEventsEvicted, eval_time: 9m, exp_alerts: []}
      - alertname: StreamNbWaitingEventsEvicted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations:
              summary: Events were evicted for lack of room before their wait for a label had ended.

  - name: one partition's checkpoints stop
    interval: 1m
    input_series:
      - {series: 'stream_nb_checkpoint_age_seconds{job="a", partition="0"}', values: 0+60x60}
      - {series: 'stream_nb_checkpoint_age_seconds{job="a", partition="1"}', values: 59x60}
    alert_rule_test:
      - alertname: StreamNbCheckpointStale
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: a, partition: "0", severity: warning}
            exp_annotations: {summary: Partition 0 has had no checkpoint for 45m 0s.}

  - name: dead letters rise from 0.5% to 5%
    interval: 1m
    input_series:
      - {series: 'stream_nb_events_total{job="a", outcome="predicted"}', values: 0+1000x40}
      - {series: 'stream_nb_events_total{job="a", outcome="rejected"}', values: 0+5x19 100+50x20}
    alert_rule_test:
      - {alertname: StreamNbDeadLettersRising, eval_time: 19m, exp_alerts: []}
      - alertname: StreamNbDeadLettersRising
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations: {summary: Over 1% of the input is going to the dead-letter topic.}

  - name: one worker is down, one is stuck and one never gets ready, and then all are gone
    interval: 1m
    input_series:
      - {series: 'up{job="stream-nb", instance="a"}', values: 1x4 0x15 stale}
      - {series: 'up{job="stream-nb", instance="b"}', values: 1x20 stale}
      - {series: 'stream_nb_healthy{job="stream-nb", instance="b"}', values: 1x4 0x15 stale}
      - {series: 'stream_nb_ready{job="stream-nb", instance="c"}', values: 0x20 stale}
    alert_rule_test:
      - {alertname: StreamNbWorkerDown, eval_time: 4m, exp_alerts: []}
      - {alertname: StreamNbWorkerNotReady, eval_time: 4m, exp_alerts: []}
      - alertname: StreamNbWorkerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: stream-nb, instance: a, severity: critical}
            exp_annotations: {summary: Worker a is down or stuck.}
          - exp_labels: {job: stream-nb, instance: b, severity: critical}
            exp_annotations: {summary: Worker b is down or stuck.}
      - alertname: StreamNbWorkerNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: stream-nb, instance: c, severity: critical}
            exp_annotations: {summary: "Worker c is still waiting for Kafka, or restoring."}
      - alertname: StreamNbWorkerDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker is running.}

  - name: one worker stalls for a moment, and one for good
    interval: 1m
    input_series:
      - {series: 'stream_nb_stalled{job="stream-nb", instance="a"}', values: 0x3 1 0x5}
      - {series: 'stream_nb_stalled{job="stream-nb", instance="b"}', values: 0 1x8}
    alert_rule_test:
      - alertname: StreamNbWorkerStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: stream-nb, instance: b, severity: critical}
            exp_annotations: {summary: "Worker b makes no progress, or a transaction hangs."}
