# For promtool test rules. A check without exp_alerts expects silence.
rule_files: [alerts.yml]

tests:
  - name: DavitManagerDown
    interval: 1m
    input_series:
      - series: davit_build_info{program="davitd"}
        values: 1x10 stale
      - series: davit_build_info{program="davit-agent"}
        values: 1x30
    alert_rule_test:
      - {alertname: DavitManagerDown, eval_time: 14m}
      - alertname: DavitManagerDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, program: davitd}
            exp_annotations:
              summary: davitd cannot be scraped
              description: Jobs start only where their image is cached. Run davit doctor on its host.

  - name: DavitSlurmUnreachable
    interval: 1m
    input_series:
      - series: davit_slurm_reachable
        values: 0x2 1x5 0x10
    alert_rule_test:
      - {alertname: DavitSlurmUnreachable, eval_time: 2m}
      - {alertname: DavitSlurmUnreachable, eval_time: 12m}
      - alertname: DavitSlurmUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: davitd does not reach Slurm
              description: Drains and shell changes wait. davit status gives the cause.

  - name: DavitAgentDown
    interval: 1m
    input_series:
      - series: davit_node_connected{node="n1"}
        values: 0x20
      - series: davit_node_drained{node="n1"}
        values: 0x20
      - series: davit_node_connected{node="drained"}
        values: 0x20
      - series: davit_node_drained{node="drained"}
        values: 1x20
      - series: davit_node_connected{node="well"}
        values: 1x20
    alert_rule_test:
      - {alertname: DavitAgentDown, eval_time: 14m}
      - alertname: DavitAgentDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: The agent of n1 does not report
              description: No job gets a card there. A drain through Davit ends this alert.

  - name: DavitNodeProblem
    interval: 1m
    input_series:
      - series: davit_node_problem{node="n1"}
        values: 1x20
      - series: davit_node_problem{node="well"}
        values: 0x20
    alert_rule_test:
      - {alertname: DavitNodeProblem, eval_time: 14m}
      - alertname: DavitNodeProblem
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: Slurm lacks what n1 offers
              description: davit node show gives the cause.

  - name: DavitCardFaulty
    interval: 1m
    input_series:
      - series: davit_card_state{node="n1", card="0", state="faulty"}
        values: 1x20
      - series: davit_card_state{node="n1", card="1", state="faulty"}
        values: 0x20
      - series: davit_card_state{node="n1", card="1", state="free"}
        values: 1x20
    alert_rule_test:
      - {alertname: DavitCardFaulty, eval_time: 9m}
      - alertname: DavitCardFaulty
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, card: "0", state: faulty}
            exp_annotations:
              summary: Card n1:0 is faulty
              description: davit card list gives the cause, and davit card reset tests it again.

  - name: DavitCardHot
    interval: 1m
    input_series:
      - series: davit_card_temperature_celsius{node="n1", card="0"}
        values: 88x10
      - series: davit_card_temperature_celsius{node="n1", card="1"}
        values: 84x10
      - series: davit_card_temperature_limit_celsius{node="n1"}
        values: 95x10
      - series: davit_card_temperature_celsius{node="hardy", card="0"}
        values: 88x10
      - series: davit_card_temperature_limit_celsius{node="hardy"}
        values: 105x10
    alert_rule_test:
      - {alertname: DavitCardHot, eval_time: 4m}
      - alertname: DavitCardHot
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, card: "0"}
            exp_annotations:
              summary: Card n1:0 is at 88 C
              description: That is within 10 degrees of cards.max_celsius, where it leaves service.

  - name: DavitJobsRequeued
    interval: 1m
    input_series:
      - series: davit_jobs_refused_total{node="n1", outcome="requeued"}
        values: 0x30 1x9 5x60
      - series: davit_jobs_refused_total{node="n1", outcome="failed"}
        values: 0+1x100
    alert_rule_test:
      - {alertname: DavitJobsRequeued, eval_time: 39m}
      - {alertname: DavitJobsRequeued, eval_time: 80m}
      - alertname: DavitJobsRequeued
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, outcome: requeued}
            exp_annotations:
              summary: n1 keeps sending jobs back to the queue
              description: davit events gives each cause.

  - name: DavitOperationFailed
    interval: 1m
    input_series:
      - series: davit_operations{kind="reset", state="failed"}
        values: 2x10 1x10 2x80
      - series: davit_operations{kind="reset", state="done"}
        values: 0+1x100
    alert_rule_test:
      - {alertname: DavitOperationFailed, eval_time: 15m}
      - {alertname: DavitOperationFailed, eval_time: 90m}
      - alertname: DavitOperationFailed
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, kind: reset, state: failed}
            exp_annotations:
              summary: A reset operation has failed in the last hour
              description: See davit op list --all.

  - name: DavitCertificateExpiring
    interval: 1m
    input_series:
      - series: davit_certificate_expiry_timestamp_seconds{instance="head", certificate="credential"}
        values: 2595600x130  # 30 days and an hour
      - series: davit_certificate_expiry_timestamp_seconds{instance="head", certificate="ca"}
        values: 99999999x130
    alert_rule_test:
      - {alertname: DavitCertificateExpiring, eval_time: 110m}
      - alertname: DavitCertificateExpiring
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, instance: head, certificate: credential}
            exp_annotations:
              summary: The credential of head ends within 30 days
              description: After that no connection can be made. See davit pki renew.

  - name: DavitFabricDrift
    interval: 1m
    input_series:
      - series: davit_fabric_drift
        values: 1x10 0 1x20
    alert_rule_test:
      - {alertname: DavitFabricDrift, eval_time: 20m}
      - alertname: DavitFabricDrift
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The fabric's QoS tables are wrong, or cannot be read
              description: davit qos verify names the ports.

  - name: DavitCheckpointsNotSaved
    interval: 1m
    input_series:
      - series: davit_checkpoint_scavenges_total{node="n1", outcome="failed"}
        values: 0x10 1x80
      - series: davit_checkpoint_scavenges_total{node="n1", outcome="done"}
        values: 0+1x90
    alert_rule_test:
      - {alertname: DavitCheckpointsNotSaved, eval_time: 9m}
      - {alertname: DavitCheckpointsNotSaved, eval_time: 80m}
      - alertname: DavitCheckpointsNotSaved
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, outcome: failed}
            exp_annotations:
              summary: n1 could not save the checkpoints of an ended job
              description: They stay in its cache. davit events names the job.

  - name: DavitLoopMissesFrames
    interval: 1m
    input_series:
      - series: davit_loop_frames_total{node="n1"}
        values: 0+60000x20
      - series: davit_loop_missed_frames_total{node="n1"}
        values: 0+40x20
      - series: davit_loop_late_frames_total{node="n1"}
        values: 0+40x20
      - series: davit_loop_frames_total{node="well"}
        values: 0+60000x20
      - series: davit_loop_missed_frames_total{node="well"}
        values: 0+40x20
      - series: davit_loop_late_frames_total{node="well"}
        values: 0x20
    alert_rule_test:
      - {alertname: DavitLoopMissesFrames, eval_time: 9m}
      - alertname: DavitLoopMissesFrames
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: Loops on n1 miss or delay over one frame in a thousand
              description: See davit rtc status.
