# A waiting time in place of thresholds. See what it would cost:
#   tidegate simulate --rules examples/wait.yaml --trace example:day --policy tidegate,hpa,keda,fixed
consumers:
  - name: mailer
    min: 0
    max: 100
    workers: celery
    wait: 30s             # 95% of tasks should start within this
    queues: [{name: mail}]
