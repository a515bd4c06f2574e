image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicas: 2
ipv6: false
dryRun: false
namespaces: []
clusterWide: false
sources: {}
secrets: []
rules:
  consumers: []
  budgets: []
rulesFrom:
  configMap:
    name: ""
    key: rules.yaml
  database:
    urlSecret:
      name: ""
      key: url
    table: ""
rbac:
  create: true
  extraKinds: []
serviceAccount:
  existing: ""
  annotations: {}
releaseHook:
  enabled: true
  atLeast: 1
metricsApi:
  enabled: false
  tlsSecret: ""
  caBundle: ""
monitoring:
  serviceMonitor: false
  alerts: ""
  labels: {}
log:
  format: json
  level: info
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
extraArgs: []
extraEnv: []
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
