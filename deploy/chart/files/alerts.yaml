groups:
  - name: headway
    rules:
      - alert: HeadwayDown
        expr: absent(leader_election_master_status{name=~".*helm-controller-leader-election.*"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Headway leads, so no release is being reconciled.
      - alert: HeadwayReleasesStalled
        expr: sum by (cause) (headway_releases{verdict="terminal"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} releases will not be tried again ({{ $labels.cause }})."
      - alert: HeadwayReleasesBlocked
        expr: sum by (cause) (headway_releases{verdict="blocked"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} releases wait for something outside to change ({{ $labels.cause }})."
      - alert: HeadwayReleasesFailing
        # A release that is retried moves between these verdicts, so the window looks across its attempts.
        expr: sum(max_over_time(headway_releases{verdict="failed"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Releases have kept failing for half an hour.
      - alert: HeadwayQueueSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(headway_queue_delay_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Releases wait {{ $value | humanizeDuration }} for a worker. Give the controller more CPU, or shard it.
