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

  - name: a backlog is stalled when a budget or a brake holds its consumer at zero
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="starved"}', values: 40x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="starved"}', values: 0x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="starved"}', values: 5x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="starved", code="budget"}', values: 1x30}
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="braked"}', values: 40x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="braked"}', values: 0x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="braked"}', values: 5x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="braked", code="brake_shed"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: TidegateBacklogStalled, exp_alerts: []}
      - eval_time: 16m
        alertname: TidegateBacklogStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: starved}
            exp_annotations:
              summary: The backlog of jobs/starved has not fallen for 15 minutes
              description: Its pods may be failing to start, or listening to another queue. Run `tidegate explain jobs/starved`.
          - exp_labels: {severity: warning, namespace: jobs, consumer: braked}
            exp_annotations:
              summary: The backlog of jobs/braked has not fallen for 15 minutes
              description: Its pods may be failing to start, or listening to another queue. Run `tidegate explain jobs/braked`.

  - name: a zero that a person asked for raises nothing
    interval: 1m
    input_series:
      - {series: tidegate_leader, values: 1x30}
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="paused"}', values: 40x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="paused"}', values: 0x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="paused"}', values: 5x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="paused", code="paused"}', values: 1x30}
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="asleep"}', values: 40x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="asleep"}', values: 0x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="asleep"}', values: 5x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="asleep", code="activate_above"}', values: 1x30}
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="disabled"}', values: 40x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="disabled"}', values: 0x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="disabled"}', values: 0x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="disabled", code="max"}', values: 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: work that nobody takes is stalled though its count falls, as when messages expire
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="expiring"}', values: 100-1x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="expiring"}', values: 5x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="expiring", code="no_progress"}', values: _x5 1x25}
    alert_rule_test:
      - {eval_time: 14m, alertname: TidegateBacklogStalled, exp_alerts: []}
      - eval_time: 16m
        alertname: TidegateBacklogStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: expiring}
            exp_annotations:
              summary: The backlog of jobs/expiring has not fallen for 15 minutes
              description: Its pods may be failing to start, or listening to another queue. Run `tidegate explain jobs/expiring`.

  - name: an observed consumer that is outrun at its HPA's limit raises nothing
    interval: 1m
    input_series:
      - {series: tidegate_leader, values: 1x30}
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="beside"}', values: 100+50x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="beside"}', values: 20x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="beside"}', values: 20x30}
      - {series: 'tidegate_consumer_pods{namespace="jobs", consumer="beside", state="running"}', values: 5x30}
      - {series: 'tidegate_consumer_trouble{namespace="jobs", consumer="beside"}', values: 0x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="beside", code="rival"}', values: 1x30}
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="watched"}', values: 100+50x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="watched"}', values: 20x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="watched"}', values: 20x30}
      - {series: 'tidegate_consumer_pods{namespace="jobs", consumer="watched", state="running"}', values: 5x30}
      - {series: 'tidegate_consumer_trouble{namespace="jobs", consumer="watched"}', values: 0x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="watched", code="observe"}', values: 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: a backlog is stalled when two rules leave a workload unscaled
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_waiting{namespace="jobs", consumer="twin"}', values: 100+50x30}
      - {series: 'tidegate_consumer_desired_pods{namespace="jobs", consumer="twin"}', values: 20x30}
      - {series: 'tidegate_consumer_max_pods{namespace="jobs", consumer="twin"}', values: 20x30}
      - {series: 'tidegate_consumer_pods{namespace="jobs", consumer="twin", state="running"}', values: 5x30}
      - {series: 'tidegate_consumer_trouble{namespace="jobs", consumer="twin"}', values: 1x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="twin", code="rival"}', values: 1x30}
    alert_rule_test:
      - eval_time: 16m
        alertname: TidegateBacklogStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: twin}
            exp_annotations:
              summary: The backlog of jobs/twin has not fallen for 15 minutes
              description: Its pods may be failing to start, or listening to another queue. Run `tidegate explain jobs/twin`.

  - name: unhealthy pods are reported with their cause, and one crash is not
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="crashing", code="pods_failing"}', values: 1x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="large", code="pods_pending"}', values: 1x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="refused", code="pods_not_created"}', values: 1x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="deploying", code="rollout_stuck"}', values: 1x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="lost", code="stuck_terminating"}', values: 1x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="recovered", code="pods_failing"}', values: 1x2 stale}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="full", code="max"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: TidegatePodsUnhealthy, exp_alerts: []}
      - eval_time: 6m
        alertname: TidegatePodsUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: crashing, code: pods_failing}
            exp_annotations:
              summary: The pods of jobs/crashing are unhealthy (pods_failing)
              description: Run `tidegate explain jobs/crashing` for Kubernetes's own message.
          - exp_labels: {severity: warning, namespace: jobs, consumer: large, code: pods_pending}
            exp_annotations:
              summary: The pods of jobs/large are unhealthy (pods_pending)
              description: Run `tidegate explain jobs/large` for Kubernetes's own message.
          - exp_labels: {severity: warning, namespace: jobs, consumer: refused, code: pods_not_created}
            exp_annotations:
              summary: The pods of jobs/refused are unhealthy (pods_not_created)
              description: Run `tidegate explain jobs/refused` for Kubernetes's own message.
          - exp_labels: {severity: warning, namespace: jobs, consumer: deploying, code: rollout_stuck}
            exp_annotations:
              summary: The pods of jobs/deploying are unhealthy (rollout_stuck)
              description: Run `tidegate explain jobs/deploying` for Kubernetes's own message.
          - exp_labels: {severity: warning, namespace: jobs, consumer: lost, code: stuck_terminating}
            exp_annotations:
              summary: The pods of jobs/lost are unhealthy (stuck_terminating)
              description: Run `tidegate explain jobs/lost` for Kubernetes's own message.

  - name: idle pods that do not go are reported
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="mailer", code="drain_stalled"}', values: 1x30}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="busy", code="draining"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: TidegateDrainStalled, exp_alerts: []}
      - eval_time: 6m
        alertname: TidegateDrainStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: mailer, code: drain_stalled}
            exp_annotations:
              summary: Idle pods of jobs/mailer are not being removed
              description: They are fenced, so they cost and take no work. Run `tidegate explain jobs/mailer`.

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

  - name: a guard that stays down is reported, and one that fails for a moment is not
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_guard_up{namespace="jobs", consumer="open"}', values: 1x4 0x10}
      - {series: 'tidegate_consumer_guard_up{namespace="jobs", consumer="blinks"}', values: 1x4 0 1 0 0 1x6}
      - {series: 'tidegate_consumer_guard_up{namespace="jobs", consumer="well"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 6m, alertname: TidegateGuardDown, exp_alerts: []}
      - eval_time: 8m
        alertname: TidegateGuardDown
        exp_alerts:
          - exp_labels: {severity: critical, namespace: jobs, consumer: open}
            exp_annotations:
              summary: The guard of jobs/open is down
              description: A rollout or a node's drain would interrupt its tasks. Run `tidegate explain jobs/open`.

  - name: a pod that was given up is reported from a single scrape, for a quarter of an hour
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="slow", code="guard_timeout"}', values: _x5 1 stale}
      - {series: 'tidegate_consumer_reason{namespace="jobs", consumer="well", code="leaving"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: TidegateGuardTimeout, exp_alerts: []}
      - eval_time: 15m
        alertname: TidegateGuardTimeout
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: slow}
            exp_annotations:
              summary: A pod of jobs/slow was given up at its guard's timeout
              description: What it ran was interrupted. The workload's Events name the pod. Raise `guard.timeout` if such tasks are normal.
      - {eval_time: 22m, alertname: TidegateGuardTimeout, exp_alerts: []}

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

  - name: a goal is missed by more than one task in twenty, and by more than a few
    interval: 1m
    input_series:
      - {series: 'tidegate_consumer_wait_seconds_count{namespace="jobs", consumer="late"}', values: 0+100x90}
      - {series: 'tidegate_consumer_late_tasks_total{namespace="jobs", consumer="late"}', values: 0+8x90}
      - {series: 'tidegate_consumer_wait_seconds_count{namespace="jobs", consumer="well"}', values: 0+100x90}
      - {series: 'tidegate_consumer_late_tasks_total{namespace="jobs", consumer="well"}', values: 0+4x90}
      - {series: 'tidegate_consumer_wait_seconds_count{namespace="jobs", consumer="quiet"}', values: 0x50 2x40}
      - {series: 'tidegate_consumer_late_tasks_total{namespace="jobs", consumer="quiet"}', values: 0x50 2x40}
    alert_rule_test:
      - {eval_time: 5m, alertname: TidegateWaitGoalMissed, exp_alerts: []}
      - eval_time: 80m
        alertname: TidegateWaitGoalMissed
        exp_alerts:
          - exp_labels: {severity: warning, namespace: jobs, consumer: late}
            exp_annotations:
              summary: Over 5% of the last hour's tasks of jobs/late waited longer than its goal
              description: A limit may hold it back, or its pods start too slowly. Run `tidegate explain jobs/late`.
