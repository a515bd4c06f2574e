{{- $from := .Values.rulesFrom }}
{{- $places := compact (list .Values.rules.consumers $from.configMap.name $from.database.urlSecret.name) }}
{{- if gt (len $places) 1 }}
{{- fail "rules come from one place: set only one of rules, rulesFrom.configMap and rulesFrom.database" }}
{{- end }}
{{- if and $from.database.table (not $from.database.urlSecret.name) }}
{{- fail "rulesFrom.database.table needs rulesFrom.database.urlSecret.name" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidegate.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
data:
  config.yaml: |
    sources: {{- toYaml .Values.sources | nindent 6 }}
    {{- with include "tidegate.namespaces" . | fromJsonArray }}
    namespaces: {{ toJson . }}
    {{- end }}
{{- if not (or $from.configMap.name $from.database.urlSecret.name) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidegate.name" . }}-rules
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
data:
  {{ quote $from.configMap.key }}: |
    {{- toYaml .Values.rules | nindent 4 }}
{{- end }}
