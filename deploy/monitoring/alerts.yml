# Prometheus alert rules for one Davit cluster. They assume no job names and no target labels.
groups:
  - name: davit
    rules:
      - alert: DavitManagerDown
        expr: absent(davit_build_info{program="davitd"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: davitd cannot be scraped
          description: Jobs start only where their image is cached. Run davit doctor on its host.

      - alert: DavitSlurmUnreachable
        expr: davit_slurm_reachable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: davitd does not reach Slurm
          description: Drains and shell changes wait. davit status gives the cause.

      - alert: DavitAgentDown
        expr: davit_node_connected == 0 unless davit_node_drained == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent of {{ $labels.node }} does not report
          description: No job gets a card there. A drain through Davit ends this alert.

      - alert: DavitNodeProblem
        expr: davit_node_problem == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Slurm lacks what {{ $labels.node }} offers
          description: davit node show gives the cause.

      - alert: DavitCardFaulty
        expr: davit_card_state{state="faulty"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Card {{ $labels.node }}:{{ $labels.card }} is faulty
          description: davit card list gives the cause, and davit card reset tests it again.

      - alert: DavitCardHot
        expr: davit_card_temperature_celsius > ignoring (card) group_left davit_card_temperature_limit_celsius - 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Card {{ $labels.node }}:{{ $labels.card }} is at {{ $value }} C
          description: That is within 10 degrees of cards.max_celsius, where it leaves service.

      - alert: DavitJobsRequeued
        expr: increase(davit_jobs_refused_total{outcome="requeued"}[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} keeps sending jobs back to the queue'
          description: davit events gives each cause.

      - alert: DavitOperationFailed
        expr: davit_operations{state="failed"} > min_over_time(davit_operations{state="failed"}[1h])
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} operation has failed in the last hour
          description: See davit op list --all.

      - alert: DavitCertificateExpiring
        expr: davit_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} of {{ $labels.instance }} ends within 30 days
          description: After that no connection can be made. See davit pki renew.

      - alert: DavitFabricDrift
        expr: davit_fabric_drift == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The fabric's QoS tables are wrong, or cannot be read
          description: davit qos verify names the ports.

      - alert: DavitCheckpointsNotSaved
        expr: increase(davit_checkpoint_scavenges_total{outcome="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} could not save the checkpoints of an ended job'
          description: They stay in its cache. davit events names the job.

      - alert: DavitLoopMissesFrames
        expr: >-
          rate(davit_loop_missed_frames_total[5m]) + rate(davit_loop_late_frames_total[5m])
          > 0.001 * rate(davit_loop_frames_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Loops on {{ $labels.node }} miss or delay over one frame in a thousand
          description: See davit rtc status.
