# Add this file to rule_files. It expects a scrape job named "minutely".
groups:
  - name: minutely
    rules:
      - alert: MinutelyDown
        expr: absent(up{job="minutely"} == 1)
        for: 5m
        annotations:
          summary: No minutely daemon answers.

      - alert: MinutelyJobFailing
        expr: |
          minutely_job_last_failure_timestamp_seconds > minutely_job_last_success_timestamp_seconds
          and minutely_job_paused == 0
        for: 5m
        annotations:
          summary: "{{ $labels.name }} has failed, and not succeeded since."

      - alert: MinutelyJobOverdue
        expr: time() - minutely_job_next_timestamp_seconds > 300
        for: 5m
        annotations:
          summary: "{{ $labels.name }} should have fired, and has not."

      # This also finds a job that hangs or is always skipped. The day counts from the first due
      # time that no success has followed, so a weekend on which the job is not due sets off nothing.
      - alert: MinutelyJobNoSuccessForADay
        expr: time() - minutely_job_unmet_due_timestamp_seconds > 24 * 3600
        for: 15m
        annotations:
          summary: "{{ $labels.name }} was due over a day ago, and has not succeeded since."

      - alert: MinutelyJobFileBroken
        expr: minutely_source_error == 1
        for: 5m
        annotations:
          summary: "The job file of {{ $labels.source }} does not load."

      - alert: MinutelyQueueStuck
        expr: minutely_queue_length > 0 and on (instance) sum by (instance) (rate(minutely_runs_total[15m])) == 0
        for: 15m
        annotations:
          summary: Runs are queued, and none ends.

      - alert: MinutelyAlertsUndelivered
        expr: minutely_alerts_undelivered > 0
        for: 15m
        annotations:
          summary: A receiver of alerts or pings does not answer.
