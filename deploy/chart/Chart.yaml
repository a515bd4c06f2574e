apiVersion: v2
name: tidegate
description: An autoscaler for queue workers on Kubernetes
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
keywords: [autoscaling, queue, celery, rabbitmq, redis, kafka]
