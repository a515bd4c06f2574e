{{- if and .Values.releaseHook.enabled (not .Values.dryRun) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "tidegate.name" . }}-release
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 240
  template:
    metadata: {{- include "tidegate.hookPodMetadata" (dict "root" . "component" "release" "own" .Values.releaseHook) | nindent 6 }}
    spec:
      {{- include "tidegate.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "tidegate.container" . | indent 10 | trim }}
          args:
            - release
            - --all
            - --at-least={{ .Values.releaseHook.atLeast }}
            - --stop={{ include "tidegate.deployments" . }}
            {{- if not .Values.releaseHook.keepLearned }}
            - --forget
            {{- end }}
{{- end }}
