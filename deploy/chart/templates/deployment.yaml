apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tidegate.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "tidegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tidegate.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* Rules are read again as they change, but the config only at the start. */}}
        checksum/config: {{ list .Values.sources (include "tidegate.namespaces" .) | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "tidegate.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tidegate.selector" . | nindent 14 }}
      containers:
        - {{ include "tidegate.container" . | indent 10 | trim }}
          args:
            - run
            {{- $anywhere := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
            - --listen={{ $anywhere }}:8640
            - --advertise=http://{{ ternary "[$(POD_IP)]" "$(POD_IP)" .Values.ipv6 }}:8640
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if .Values.metricsApi.enabled }}
            - --metrics-api={{ $anywhere }}:8643
            {{- with .Values.metricsApi.tlsSecret }}
            - --metrics-api-cert-file=/secrets/{{ . }}/tls.crt
            - --metrics-api-key-file=/secrets/{{ . }}/tls.key
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8640}
            {{- if .Values.metricsApi.enabled }}
            - {name: metrics-api, containerPort: 8643}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tidegate.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tidegate.selector" . | nindent 6 }}
{{- end }}
