image:
  # A released chart has this filled in.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # sha256:…, in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What its objects are called. Default: the release's name, with -tidegate added unless it has that word.
fullnameOverride: ""
# For its objects and pods, but not the CRDs, which outlive the release.
commonLabels: {}

# One replica leads, and the others wait to take over.
replicas: 2
# Set this where a pod's first address is an IPv6 one.
ipv6: false

# Decide and report, but change nothing. No right to change a workload is then granted.
dryRun: false

# The namespaces whose workloads Tidegate may scale. Default: the release's own.
namespaces: []
# Every namespace, through a ClusterRole. `namespaces` then only limits what rules may touch.
clusterWide: false

# What to measure, as in Tidegate's config file. These go into a ConfigMap, so give passwords as files:
#   default: {url: "amqp://scaler@rabbitmq:5672//", password_file: /secrets/broker/password}
sources: {}
# Secrets to mount, each at /secrets/NAME/KEY. A rotated secret needs no restart.
secrets: []
# Let a password or token in `sources` go into that ConfigMap.
allowPlainPasswords: false

# The rules, as in a rule file. Their keys are checked when the chart renders.
rules:
  consumers: []
  budgets: []
# Or one of these, in place of `rules`.
rulesFrom:
  configMap:
    name: ""
    key: rules.yaml
  database:
    # A Secret that holds the URL, postgres://… or mysql://…
    urlSecret:
      name: ""
      key: url
    # A table or view of your own, in place of Tidegate's tables.
    table: ""
  # A ScalingRule beside each workload, and ScalingBudgets in the release's namespace.
  cluster:
    enabled: false
    # Install and upgrade their definitions. Only one release in a cluster can.
    installCrds: true
    # Let whoever has `edit` or `admin` in a namespace write its ScalingRules, and `view` read both kinds.
    aggregateRoles: true

rbac:
  create: true
  # Kinds to scale besides Deployments and StatefulSets, such as {apiGroup: argoproj.io, resource: rollouts}.
  extraKinds: []
serviceAccount:
  # An account of your own. Default: the chart makes one.
  existing: ""
  annotations: {}

# Before an uninstall: stop the controller, lift its fences and remove its annotations.
releaseHook:
  enabled: true
  # A workload that is smaller is raised to this, since nothing will wake it any more.
  atLeast: 1
  # Leave the reports and forecasts for a later install of the same name.
  keepLearned: false
  # These win over podLabels and podAnnotations. A Job never ends while a mesh's plain sidecar runs in it.
  podLabels: {}
  podAnnotations: {}

# Keep busy workers through rollouts and node drains, where their rule has `guard`. This adds an admission webhook, which
# takes a cluster administrator to install, and splits the replicas between two Deployments.
guard:
  enabled: false
  # The kubelet's port, because firewalls that let the API server reach few ports on a node let it reach this one.
  port: 10250
  # Never put both Deployments on one node. Otherwise that is only avoided where there is room.
  requireTwoNodes: false
  # Default: a hook makes a certificate once, and has the API server trust it. Or set one of these two.
  certificate:
    certManager: false
    # A kubernetes.io/tls Secret for NAME-guard-a.NAMESPACE.svc and NAME-guard-b.NAMESPACE.svc, and its CA in base64.
    secret: ""
    caBundle: ""
    # For the hook's pod. It talks only to the API server, so it stays out of a mesh.
    podLabels: {sidecar.istio.io/inject: "false"}
    podAnnotations: {linkerd.io/inject: disabled}
  networkPolicy:
    # Open the webhook's port. Unless networkPolicy.enabled is set too, the policy opens all the others as well, also
    # where one of yours denies by default.
    enabled: true
    # The API server, at the address that pods see, such as [{ipBlock: {cidr: 10.0.0.0/28}}]. Default: everybody.
    webhookFrom: []

service:
  annotations: {}
# Limit who reaches the dashboard and the metrics. What Tidegate itself connects to is not limited.
networkPolicy:
  enabled: false
  # Besides its own pods, such as [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}].
  from: []

# The external metrics API, for HorizontalPodAutoscalers. A cluster has room for only one such server.
metricsApi:
  enabled: false
  # A kubernetes.io/tls Secret and its CA in base64. Without them the API server does not verify Tidegate.
  tlsSecret: ""
  caBundle: ""

monitoring:
  # Objects for the Prometheus Operator, and their labels.
  serviceMonitor: false
  prometheusRule: false
  labels: {}
  # Alert rules of your own, in place of files/alerts.yaml: --set-file monitoring.alerts=alerts.yaml
  alerts: ""
  # A ConfigMap for Grafana's sidecar to find.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}

log:
  format: json
  level: info
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
# Flags reach only the controller. Variables also reach the release hook and `kubectl exec`, so prefer them.
extraArgs: []
extraEnv: []
envFrom: []
# For the controller and the release hook, such as a CSI volume with secrets.
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Default: spread over nodes where there is room. One with no labelSelector counts Tidegate's replicas.
topologySpreadConstraints: []
