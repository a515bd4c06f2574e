consumers:
  # Real workers, which together want more than the budget allows. Early acks hide the reports' tasks from the broker.
  - name: mail
    min: 0
    max: 3
    workers: celery
    queues: [{name: mail, threshold: 1}]
    scale_down: {window: 2s}
    uses: {database: 1}
  - name: reports
    min: 1
    max: 3
    workers: celery
    queues: [{name: reports, threshold: 1}]
    scale_down: {window: 2s}
    uses: {database: 1}

  # Its queue always holds three messages, so any other count comes from a fault that was taken for a reading.
  - name: steady
    min: 0
    max: 9
    queues: [{name: steady, threshold: 1}]
    scale_down: {window: 1s}

  # Its source never fails, so the others' troubles must not slow it. Its last bursts' pods count towards `max` until
  # they are gone, which takes a while after a restart of the API server.
  - name: canary
    min: 0
    max: 100
    queues: [{name: canary, source: canary, threshold: 1}]
    scale_down: {window: 1s}

  - name: has-no-deployment
    min: 1
    max: 2
    queues: [{name: has-no-queue, threshold: 1}]

budgets:
  - {name: database, limit: 4}
