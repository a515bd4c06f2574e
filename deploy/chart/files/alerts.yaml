# Prometheus alert rules for Tidegate. docs/operating/monitoring.md lists them.
groups:
  - name: tidegate
    rules:
      # The first part is for several installations, of which one has lost its leader or vanished.
      - alert: TidegateNoLeader
        expr: |
          (
            max by (job) (max_over_time(tidegate_leader[6h]))
            unless max by (job) (tidegate_leader) == 1
          )
          or absent(tidegate_leader)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No Tidegate replica leads, so nothing is being scaled
          description: Consumers stay at their present size. Check Tidegate's pods and its Lease.

      - alert: TidegateSourceBlind
        expr: tidegate_source_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Tidegate cannot read the source {{ $labels.source }}
          description: Its consumers do not follow their work. `tidegate status` gives the cause.

      # Left out while a whole source is down, which would otherwise raise one alert for each of its consumers.
      - alert: TidegateConsumerBlind
        expr: tidegate_consumer_known == 0 unless on (job, instance) tidegate_source_up == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A reading of {{ $labels.namespace }}/{{ $labels.consumer }} is unknown
          description: It cannot shrink, and may not grow. Run `tidegate explain {{ $labels.namespace }}/{{ $labels.consumer }}`.

      # Messages have waited for 15 minutes without the count ever falling, and nothing shows that work is being done.
      # A consumer that is merely outrun at `max` has busy pods, or, if they cannot be asked, all of its pods running.
      # Zero pods are no excuse, unless a person chose them: by a pause, `max: 0` or `activate_above`. An observed
      # consumer may be outrun at its HPA's limit, which is not known here. The last part is Tidegate's own verdict,
      # which it gives after five minutes.
      - alert: TidegateBacklogStalled
        expr: |
          (
            min_over_time(tidegate_consumer_waiting[15m]) > 0
            and resets(tidegate_consumer_waiting[15m]) == 0
            and tidegate_consumer_waiting offset 15m
            and tidegate_consumer_waiting
            and (
              tidegate_consumer_desired_pods > 0
              or (
                tidegate_consumer_desired_pods == 0
                and tidegate_consumer_max_pods > 0
                unless ignoring (code) tidegate_consumer_reason{code=~"paused|activate_above"}
              )
            )
            unless ignoring (state) max_over_time(tidegate_consumer_pods{state="busy"}[15m]) > 0
            unless tidegate_consumer_pods{state="running"} >= ignoring (state) tidegate_consumer_max_pods
            unless ignoring (code) (
              tidegate_consumer_reason{code=~"observe|rival"} and ignoring (code) tidegate_consumer_trouble == 0
            )
          )
          or max without (code) (
            tidegate_consumer_reason{code="no_progress"} and tidegate_consumer_reason{code="no_progress"} offset 10m
          )
        labels:
          severity: warning
        annotations:
          summary: The backlog of {{ $labels.namespace }}/{{ $labels.consumer }} has not fallen for 15 minutes
          description: Its pods may be failing to start, or listening to another queue. Run `tidegate explain {{ $labels.namespace }}/{{ $labels.consumer }}`.

      - alert: TidegatePodsUnhealthy
        expr: tidegate_consumer_reason{code=~"pods_failing|pods_pending|pods_not_created|rollout_stuck|stuck_terminating"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The pods of {{ $labels.namespace }}/{{ $labels.consumer }} are unhealthy ({{ $labels.code }})
          description: Run `tidegate explain {{ $labels.namespace }}/{{ $labels.consumer }}` for Kubernetes's own message.

      - alert: TidegateDrainStalled
        expr: tidegate_consumer_reason{code="drain_stalled"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Idle pods of {{ $labels.namespace }}/{{ $labels.consumer }} are not being removed
          description: They are fenced, so they cost and take no work. Run `tidegate explain {{ $labels.namespace }}/{{ $labels.consumer }}`.

      - alert: TidegateDrainStuck
        expr: tidegate_consumer_drain_seconds > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A pod of {{ $labels.namespace }}/{{ $labels.consumer }} has been draining for over an hour
          description: It runs a very long task or does not answer. Run `tidegate explain {{ $labels.namespace }}/{{ $labels.consumer }}`.

      - alert: TidegateGuardDown
        expr: tidegate_consumer_guard_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The guard of {{ $labels.namespace }}/{{ $labels.consumer }} is down
          description: A rollout or a node's drain would interrupt its tasks. Run `tidegate explain {{ $labels.namespace }}/{{ $labels.consumer }}`.

      # The reason soon passes, and somebody has to learn of it all the same.
      - alert: TidegateGuardTimeout
        expr: max by (job, namespace, consumer) (max_over_time(tidegate_consumer_reason{code="guard_timeout"}[15m]))
        labels:
          severity: warning
        annotations:
          summary: A pod of {{ $labels.namespace }}/{{ $labels.consumer }} was given up at its guard's timeout
          description: What it ran was interrupted. The workload's Events name the pod. Raise `guard.timeout` if such tasks are normal.

      # A few late tasks on a quiet queue are no missed goal.
      - alert: TidegateWaitGoalMissed
        expr: |
          sum by (job, namespace, consumer) (increase(tidegate_consumer_late_tasks_total[1h])) >= 5
          and
          sum by (job, namespace, consumer) (increase(tidegate_consumer_late_tasks_total[1h]))
            > 0.05 * sum by (job, namespace, consumer) (increase(tidegate_consumer_wait_seconds_count[1h]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of the last hour's tasks of {{ $labels.namespace }}/{{ $labels.consumer }} waited longer than its goal
          description: A limit may hold it back, or its pods start too slowly. Run `tidegate explain {{ $labels.namespace }}/{{ $labels.consumer }}`.

      - alert: TidegateRuleProblem
        expr: tidegate_rule_problems > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Tidegate has a problem with its rules
          description: The last valid rules stay in force. `tidegate status` names the row and the fix.
