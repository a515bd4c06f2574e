# yaml-language-server: $schema=../deploy/chart/files/rules.schema.json
# At most 12 pods write to Elasticsearch. The backfill has whatever the indexer leaves, and gives it back as its tasks end.
consumers:
  - name: indexer
    min: 0
    max: 20
    workers: celery
    queues:
      - {name: index, threshold: 1}
    uses: {elasticsearch: 1}
    priority: 10

  - name: backfill
    min: 0
    max: 20
    workers: celery
    queues:
      - {name: backfill, threshold: 1}
    uses: {elasticsearch: 1}

budgets:
  - {name: elasticsearch, limit: 12}
