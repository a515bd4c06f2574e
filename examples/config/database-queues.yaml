# For --config: queries that count the jobs that run or are due. Each follows its library's schema, and none was run against it.
# A rule names one as its queue.
sources:
  default:
    url: postgres://tidegate@db/shop
    queries:
      good-job: SELECT count(*) FROM good_jobs WHERE finished_at IS NULL AND scheduled_at <= now()
      solid-queue: >-
        SELECT (SELECT count(*) FROM solid_queue_ready_executions)
        + (SELECT count(*) FROM solid_queue_claimed_executions)
        + (SELECT count(*) FROM solid_queue_scheduled_executions WHERE scheduled_at <= now())
      oban: >-
        SELECT count(*) FROM oban_jobs
        WHERE state IN ('available', 'executing', 'scheduled', 'retryable') AND scheduled_at <= now() AT TIME ZONE 'UTC'
      river: >-
        SELECT count(*) FROM river_job
        WHERE state IN ('available', 'running', 'scheduled', 'retryable') AND scheduled_at <= now()
      procrastinate: >-
        SELECT count(*) FROM procrastinate_jobs
        WHERE status IN ('todo', 'doing') AND coalesce(scheduled_at, now()) <= now()
      pg-boss: SELECT count(*) FROM pgboss.job WHERE state IN ('created', 'retry', 'active') AND start_after <= now()
