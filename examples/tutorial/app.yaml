# The workers of docs/start/tutorial.md. They have no `replicas`, which is Tidegate's to set.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      terminationGracePeriodSeconds: 2      # too short to save a task, so that you see the guard do it
      containers:
        - name: app
          image: WORKER_IMAGE
          command: [python, -m, celery, --app=tasks, worker, --concurrency=1]
          env: [{name: BROKER, valueFrom: {secretKeyRef: {name: broker, key: TIDEGATE_SOURCE}}}]
---
# Somewhere to send tasks from.
apiVersion: apps/v1
kind: Deployment
metadata: {name: client}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: WORKER_IMAGE
          command: [sleep, infinity]
          env: [{name: BROKER, valueFrom: {secretKeyRef: {name: broker, key: TIDEGATE_SOURCE}}}]
