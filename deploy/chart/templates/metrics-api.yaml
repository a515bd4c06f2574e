{{- if .Values.metricsApi.enabled }}
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.external.metrics.k8s.io
  labels: {{- include "tidegate.labels" . | nindent 4 }}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: {{ include "tidegate.name" . }}, namespace: {{ quote .Release.Namespace }}, port: 443}
  {{- if .Values.metricsApi.tlsSecret }}
  caBundle: {{ required "metricsApi.tlsSecret needs metricsApi.caBundle" .Values.metricsApi.caBundle | quote }}
  {{- else }}
  insecureSkipTLSVerify: true
  {{- end }}
{{- end }}
