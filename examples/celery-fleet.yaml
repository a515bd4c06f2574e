# yaml-language-server: $schema=../deploy/chart/files/rules.schema.json
# Thirty task types, each with its own queue, on ten Celery workers.
# With 3, 15 and 500 tasks in its queues, `reports` runs 10, 15 and 20 pods.
consumers:
  - name: reports
    min: 10
    max: 20
    workers: celery
    queues:
      - {name: reports.render, threshold: 1}
      - {name: reports.export, threshold: 1}
      - {name: reports.schedule, threshold: 1}

  - name: mail
    min: 1
    max: 10
    workers: celery
    queues:
      - {name: mail.welcome, threshold: 20}
      - {name: mail.receipt, threshold: 20}
      - {name: mail.digest, threshold: 20}

  - name: images
    min: 0
    max: 15
    workers: celery
    queues:
      - {name: images.resize, threshold: 4}
      - {name: images.crop, threshold: 4}
      - {name: images.scan, threshold: 4}

  - name: billing
    min: 1
    max: 6
    workers: celery
    queues:
      - {name: billing.invoice, threshold: 5}
      - {name: billing.refund, threshold: 5}
      - {name: billing.remind, threshold: 5}

  - name: search
    min: 0
    max: 8
    workers: celery
    queues:
      - {name: search.index, threshold: 50}
      - {name: search.remove, threshold: 50}
      - {name: search.rebuild, threshold: 50}

  - name: webhooks
    min: 2
    max: 12
    workers: celery
    queues:
      - {name: webhooks.deliver, threshold: 25}
      - {name: webhooks.retry, threshold: 25}
      - {name: webhooks.verify, threshold: 25}

  - name: imports
    min: 0
    max: 5
    workers: celery
    queues:
      - {name: imports.contacts, threshold: 1}
      - {name: imports.orders, threshold: 1}
      - {name: imports.products, threshold: 1}

  - name: video
    min: 0
    max: 20
    workers: celery
    queues:
      - {name: video.transcode, threshold: 1}
      - {name: video.caption, threshold: 1}
      - {name: video.preview, threshold: 1}

  - name: push
    min: 1
    max: 8
    workers: celery
    queues:
      - {name: push.android, threshold: 100}
      - {name: push.ios, threshold: 100}
      - {name: push.web, threshold: 100}

  - name: cleanup
    min: 0
    max: 2
    workers: celery
    queues:
      - {name: cleanup.uploads, threshold: 500}
      - {name: cleanup.carts, threshold: 500}
      - {name: cleanup.tokens, threshold: 500}
