# Pods are ready for the bursts that recur. Try it with:
#   tidegate simulate --rules examples/forecast.yaml --trace example:beat --startup 90s
consumers:
  - name: reports
    min: 0
    max: 400
    workers: celery
    wait: 30s
    forecast: true
    queues: [{name: reports}]
