# Run with `promtool test rules monitoring/alerts.test.yaml`.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a failover is quiet, and two followers are not
    interval: 1m
    input_series:
      - {series: 'tidegate_leader{job="t", instance="a"}', values: 1x4 0x20}
      - {series: 'tidegate_leader{job="t", instance="b"}', values: 0x5 1x4 0x14}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 7m, exp_samples: []}
    alert_rule_test:
      - eval_time: 14m
        alertname: TidegateNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: t}
            exp_annotations: &no-leader
              summary: No Tidegate replica leads, so nothing is being scaled
              description: Consumers stay at their present size. Check Tidegate's pods and its Lease.

  - name: an installation that vanishes is missed, though another still leads
    interval: 1m
    input_series:
      - {series: 'tidegate_leader{job="gone"}', values: 1x4 stale}
      - {series: 'tidegate_leader{job="well"}', values: 1x20}
    alert_rule_test:
      - eval_time: 8m
        alertname: TidegateNoLeader
        exp_alerts: [{exp_labels: {severity: critical, job: gone}, exp_annotations: *no-leader}]

  - name: an installation that was never scraped is missed
    alert_rule_test:
      - eval_time: 3m
        alertname: TidegateNoLeader
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *no-leader}]

  - name: a dead source raises one alert, and a blip none
    interval: 1m
    input_series:
      - {series: 'tidegate_source_up{job="t", source="dead"}', values: 0x20 1x20}
      - {series: 'tidegate_source_up{job="t", source="blip"}', values: 1x10 0x2 1x30}
      - {series: 'tidegate_consumer_known{job="t", namespace="jobs", consumer="mailer"}', values: 0x40}
    alert_rule_test:
      - eval_time: 13m
        alertname: TidegateSourceBlind
        exp_alerts:
          - exp_labels: {severity: critical, job: t, source: dead}
            exp_annotations:
              summary: Tidegate cannot read the source dead
              description: Its consumers do not follow their work. `tidegate status` gives the cause.
      - {eval_time: 13m, alertname: TidegateConsumerBlind, exp_alerts: []}
      - eval_time: 35m
        alertname: TidegateConsumerBlind
        exp_alerts:
          - exp_labels: {severity: warning, job: t, namespace: jobs, consumer: mailer}
            exp_annotations:
              summary: A reading of jobs/mailer is unknown
              description: It cannot shrink, and may not grow. Run `tidegate explain jobs/mailer`.

  - name: a backlog that nobody works on is stalled
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="crashing"}', values: 10+5x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="crashing"}', values: 5x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="crashing"}', values: 5x30}
      - {series: 'tidegate_consumer_pods{namespace="jobs", consumer="crashing", state="starting"}', values: 5x30}
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="deaf"}', values: 40x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="deaf"}', values: 5x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="deaf"}', values: 5x30}
      - {series: 'tidegate_consumer_pods{namespace="jobs", consumer="deaf", state="idle"}', values: 5x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: TidegateBacklogStalled, exp_alerts: []}
      - eval_time: 16m
        alertname: TidegateBacklogStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: crashing}
            exp_annotations:
              summary: The backlog of jobs/crashing has not fallen for 15 minutes
              description: Its pods may be failing to start, or listening to another queue. Run `tidegate explain jobs/crashing`.
          - exp_labels: {severity: warning, namespace: jobs, consumer: deaf}
            exp_annotations:
              summary: The backlog of jobs/deaf has not fallen for 15 minutes
              description: Its pods may be failing to start, or listening to another queue. Run `tidegate explain jobs/deaf`.

  - name: being outrun at max, working a backlog off, or being paused at zero raises nothing
    interval: 1m
    input_series:
      - {series: tidegate_leader, values: 1x30}
      - {series: 'tidegate_consumer_waiting{consumer="asked"}', values: 100+50x30}
      - {series: 'tidegate_consumer_desired_pods{consumer="asked"}', values: 5x30}
      - {series: 'tidegate_consumer_max_pods{consumer="asked"}', values: 5x30}
      - {series: 'tidegate_consumer_pods{consumer="asked", state="busy"}', values: 5x30}
      - {series: 'tidegate_consumer_waiting{consumer="unasked"}', values: 100+50x30}
      - {series: 'tidegate_consumer_desired_pods{consumer="unasked"}', values: 5x30}
      - {series: 'tidegate_consumer_max_pods{consumer="unasked"}', values: 5x30}
      - {series: 'tidegate_consumer_pods{consumer="unasked", state="running"}', values: 5x30}
      - {series: 'tidegate_consumer_waiting{consumer="falling"}', values: 100-1x30}
      - {series: 'tidegate_consumer_desired_pods{consumer="falling"}', values: 2x30}
      - {series: 'tidegate_consumer_waiting{consumer="paused"}', values: 100+50x30}
      - {series: 'tidegate_consumer_desired_pods{consumer="paused"}', values: 0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: a drain is stuck after an hour, and drains that follow each other are not
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_drain_seconds{namespace="jobs", consumer="stuck"}', values: 0+60x70}
      - {series: 'tidegate_consumer_drain_seconds{namespace="jobs", consumer="lively"}', values: 0+60x34 0+60x35}
    alert_rule_test:
      - {eval_time: 60m, alertname: TidegateDrainStuck, exp_alerts: []}
      - eval_time: 68m
        alertname: TidegateDrainStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: stuck}
            exp_annotations:
              summary: A pod of jobs/stuck has been draining for over an hour
              description: It runs a very long task or does not answer. Run `tidegate explain jobs/stuck`.

  - name: a broken rule that nobody mends is reported
    interval: 1m
    input_series:
      - {series: tidegate_rule_problems, values: 0x4 1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: TidegateRuleProblem, exp_alerts: []}
      - eval_time: 21m
        alertname: TidegateRuleProblem
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Tidegate has a problem with its rules
              description: The last valid rules stay in force. `tidegate status` names the row and the fix.
