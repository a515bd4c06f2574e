{{- if include "tidegate.guard.enabled" . }}
{{- $name := include "tidegate.name" . }}
{{- $sides := include "tidegate.guard.sides" . | fromJsonArray }}
{{- range $sides }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .service }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "tidegate.labels" $ | nindent 4 }}
spec:
  selector: {{- include "tidegate.selector" $ | nindent 4 }}
    tidegate/side: {{ .name }}
  ports:
    - {name: guard, port: 443, targetPort: guard}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "tidegate.guard.configuration" . }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
  {{- if .Values.guard.certificate.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-guard-ca
  {{- end }}
webhooks:
  {{- range $side := $sides }}
  {{- range $request := list "delete" "delete-new" "evict" }}
  - name: {{ $request }}-{{ $side.name }}.guard.tidegate.dev
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: NoneOnDryRun
    clientConfig:
      service: {name: {{ $side.service }}, namespace: {{ quote $.Release.Namespace }}, path: /guard, port: 443}
      {{- with $.Values.guard.certificate.caBundle }}
      caBundle: {{ quote . }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        {{- with include "tidegate.namespaces" $ | fromJsonArray }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
        {{- if $.Values.clusterWide }}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
        {{- end }}
    {{- if eq $request "delete" }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
    objectSelector:
      matchLabels: {tidegate/guard: "true"}
    matchConditions:
      - name: controller-or-dry-run
        expression: >-
          request.userInfo.username in ['system:serviceaccount:kube-system:replicaset-controller',
          'system:serviceaccount:kube-system:statefulset-controller'] || (has(request.dryRun) && request.dryRun)
    {{- else if eq $request "delete-new" }}
    {{- /* A new pod has no label yet. Tidegate keeps it only if its workload is guarded. */}}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: tidegate/guard, operator: DoesNotExist}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [tidegate]}
    matchConditions:
      - name: controller
        expression: >-
          request.userInfo.username in ['system:serviceaccount:kube-system:replicaset-controller',
          'system:serviceaccount:kube-system:statefulset-controller']
    {{- else }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
    {{- /* An eviction has no labels. So this goes by the pod's name, which ends in generated letters and may be cut short. */}}
    {{- $letter := "[bcdfghjklmnpqrstvwxz2456789]" }}
    matchConditions:
      - name: not-tidegate-itself
        expression: >-
          request.namespace != '{{ $.Release.Namespace }}' ||
          !request.name.matches('^{{ $name }}-(b-)?{{ $letter }}{1,10}-?{{ $letter }}{5}$')
    {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
