# The chart's values for docs/start/tutorial.md.
guard: {enabled: true}
envFrom: [{secretRef: {name: broker}}]      # its TIDEGATE_SOURCE is the broker's URL
rules:
  consumers:
    - name: worker
      min: 0
      max: 6
      workers: celery
      guard: true
      queues: [{name: celery, threshold: 1}]
      scale_down: {window: 10s}
