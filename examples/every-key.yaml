# yaml-language-server: $schema=../deploy/chart/files/rules.schema.json
# Every key of a rule, in use. docs/reference/rules.md says what each one does.
version: 1
consumers:
  - name: mailer
    min: 0
    max: 50
    workers: celery
    wait: 30s                       # in place of thresholds: 95% of tasks should start within this
    queues:
      - {name: mail}

  - name: enricher
    namespace: analytics
    target: {apiVersion: apps/v1, kind: StatefulSet, name: click-enricher}
    min: 0
    max: 24
    mode: observe
    workers: {http: {port: admin, path: /internal/drain, container: enricher}}
    guard: true
    queues:
      - {name: clicks, source: kafka, group: enricher, threshold: 500, kind: level, offset_reset: earliest}
      - {name: pending-jobs, source: orders, threshold: 0.5, empty: zero}
      - {name: replays, threshold: 10, count: ready}
    combine: max
    metrics:
      - {name: heap, memory: 1536Mi, container: enricher}
      - {name: memory, memory_percent: 80}
      - {name: cpu, cpu: 500m}
    activate_above: 20
    active: {min: 2, cooldown: 10m}
    rounding: down

  - name: indexer
    namespace: search
    min: 0
    max: 20
    workers: {celery: {source: default, nodes: ["index@{pod}", "bulk@{pod}"], container: indexer}}
    queues:
      - {name: index, threshold: 1}
      - {pattern: "reindex-*", exclude: ["*.dlq", "*-old"], threshold: 4}
      - {name: bulk, threshold: 1, share: 3}
    metrics:
      - {name: cpu, cpu_percent: 70}
      - {name: uploads, source: prom, query: "sum(rate(uploads_total[1m]))", threshold: 50, empty: zero_with_nan}
      - {name: latency, source: prom, query: 'max(job_latency_seconds{job="index"})', kind: level, threshold: 2}
    brakes:
      - {name: lag, source: orders, query: replica-lag, empty: zero, hold_above: 30, shed_above: 120}
    spare: 1
    scale_up: {window: 5s, cooldown: 10s, step: 10}
    scale_down: {window: 5m, cooldown: 1m30s, step: 5}
    drain: {timeout: 6h, then: unfence}
    protect: {after: 30s}
    guard: {timeout: 12h}
    forecast: true
    on_unknown: {replicas: 3, after: 2m}
    schedules:
      - {days: mon-fri, from: "08:00", to: "18:00", zone: Europe/Berlin, min: 10}
      - {days: "fri,sun", from: "22:00", to: "02:00", zone: UTC, min: 2}
    uses: {elasticsearch: 2}
    priority: 10
    weight: 2

budgets:
  - {name: elasticsearch, limit: 40}
