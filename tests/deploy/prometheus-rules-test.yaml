# For `promtool test rules`. Its clock starts at 0, so a time of 1 is long ago, and each sample is 5 minutes on.
rule_files: [../../deploy/prometheus-rules.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'up{job="minutely",instance="a"}', values: 1x10 0x10}
      - {series: 'up{job="minutely",instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: MinutelyDown, eval_time: 45m}
      - alertname: MinutelyDown
        eval_time: 70m
        exp_alerts:
          - exp_annotations: {summary: No minutely daemon answers.}

  - interval: 5m
    input_series:
      - {series: 'minutely_job_last_failure_timestamp_seconds{name="broken"}', values: 200x5}
      - {series: 'minutely_job_last_success_timestamp_seconds{name="broken"}', values: 100x5}
      - {series: 'minutely_job_paused{name="broken"}', values: 0x5}
      - {series: 'minutely_job_last_failure_timestamp_seconds{name="mended"}', values: 200x5}
      - {series: 'minutely_job_last_success_timestamp_seconds{name="mended"}', values: 300x5}
      - {series: 'minutely_job_paused{name="mended"}', values: 0x5}
      - {series: 'minutely_job_last_failure_timestamp_seconds{name="paused"}', values: 200x5}
      - {series: 'minutely_job_last_success_timestamp_seconds{name="paused"}', values: 0x5}
      - {series: 'minutely_job_paused{name="paused"}', values: 1x5}
      - {series: 'minutely_job_last_failure_timestamp_seconds{name="new"}', values: 0x5}
      - {series: 'minutely_job_last_success_timestamp_seconds{name="new"}', values: 0x5}
      - {series: 'minutely_job_paused{name="new"}', values: 0x5}
      - {series: 'minutely_job_next_timestamp_seconds{name="stuck"}', values: 60x5}
      - {series: 'minutely_job_next_timestamp_seconds{name="punctual"}', values: 60+300x5}
    alert_rule_test:
      - alertname: MinutelyJobFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {name: broken}
            exp_annotations: {summary: "broken has failed, and not succeeded since."}
      - alertname: MinutelyJobOverdue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {name: stuck}
            exp_annotations: {summary: "stuck should have fired, and has not."}

  - interval: 5m
    input_series:
      - {series: 'minutely_job_unmet_due_timestamp_seconds{name="hung"}', values: _x287 86400x313}
      # Each of its daily runs takes an hour.
      - {series: 'minutely_job_unmet_due_timestamp_seconds{name="sound"}', values: _x288 86400x11 _x276 172800x11}
      # It ran each hour on Friday, and is next due on Monday.
      - {series: 'minutely_job_last_success_timestamp_seconds{name="weekdays"}', values: 0+300x200 61200x400}
      - {series: 'minutely_job_next_timestamp_seconds{name="weekdays"}', values: 300+300x200 291600x400}
      - {series: 'minutely_job_created_timestamp_seconds{name="weekdays"}', values: 1x600}
      - {series: 'minutely_job_paused{name="weekdays"}', values: 0x600}
    alert_rule_test:
      - {alertname: MinutelyJobNoSuccessForADay, eval_time: 47h}
      - alertname: MinutelyJobNoSuccessForADay
        eval_time: 49h
        exp_alerts:
          - exp_labels: {name: hung}
            exp_annotations: {summary: "hung was due over a day ago, and has not succeeded since."}

  - interval: 5m
    input_series:
      - {series: 'minutely_queue_length{instance="stuck"}', values: 5x10}
      - {series: 'minutely_runs_total{instance="stuck",state="succeeded"}', values: 7x10}
      - {series: 'minutely_alerts_undelivered{instance="stuck"}', values: 1x10}
      - {series: 'minutely_queue_length{instance="busy"}', values: 5x10}
      - {series: 'minutely_runs_total{instance="busy",state="succeeded"}', values: 0+9x10}
      - {series: 'minutely_runs_total{instance="busy",state="failed"}', values: 0x10}
      - {series: 'minutely_alerts_undelivered{instance="busy"}', values: 0 1 0 1 0 1 0 1 0 1 0}
      - {series: 'minutely_source_error{source="--jobs"}', values: 1x10}
      - {series: 'minutely_source_error{source="--crontab"}', values: 0x10}
    alert_rule_test:
      - alertname: MinutelyJobFileBroken
        eval_time: 45m
        exp_alerts:
          - exp_labels: {source: --jobs}
            exp_annotations: {summary: The job file of --jobs does not load.}
      - alertname: MinutelyQueueStuck
        eval_time: 45m
        exp_alerts:
          - exp_labels: {instance: stuck}
            exp_annotations: {summary: "Runs are queued, and none ends."}
      - alertname: MinutelyAlertsUndelivered
        eval_time: 45m
        exp_alerts:
          - exp_labels: {instance: stuck}
            exp_annotations: {summary: A receiver of alerts or pings does not answer.}
