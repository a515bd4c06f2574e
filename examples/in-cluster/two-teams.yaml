# The platform's budget, and the rules of two teams. docs/guides/rules-in-cluster.md explains them.
apiVersion: tidegate.dev/v1alpha1
kind: ScalingBudget
metadata: {name: elasticsearch, namespace: tidegate}
spec:
  limit: 40
  namespaces: {search: {maxPriority: 10}, comms: {}}
---
apiVersion: tidegate.dev/v1alpha1
kind: ScalingRule
metadata: {name: mailer, namespace: comms}
spec:
  min: 0
  max: 20
  workers: celery
  queues: [{name: mail, threshold: 1}]
  scaleDown: {window: 30s}
  uses: {elasticsearch: 1}
---
apiVersion: tidegate.dev/v1alpha1
kind: ScalingRule
metadata: {name: indexer, namespace: search}
spec:
  min: 1
  max: 30
  queues: [{name: index, threshold: 10}]
  uses: {elasticsearch: 2}
  priority: 10
