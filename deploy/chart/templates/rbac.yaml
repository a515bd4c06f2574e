{{- define "tidegate.workloadRules" -}}
{{- $patch := ternary "" ", patch" .Values.dryRun -}}
{{- $apps := list (dict "apiGroup" "apps" "resource" "deployments") (dict "apiGroup" "apps" "resource" "statefulsets") -}}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch{{ $patch }}]}
{{- range concat $apps .Values.rbac.extraKinds }}
- {apiGroups: [{{ quote .apiGroup }}], resources: [{{ .resource }}], verbs: [get, list, watch{{ $patch }}]}
- {apiGroups: [{{ quote .apiGroup }}], resources: [{{ .resource }}/scale], verbs: [get{{ $patch }}]}
{{- end }}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
- {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
{{- if not .Values.dryRun }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- include "tidegate.objectRules" (dict "root" . "resource" "scalingrules") }}
{{- end -}}

{{- define "tidegate.objectRules" }}
{{- if include "tidegate.rulesInCluster" .root }}
- {apiGroups: [tidegate.dev], resources: [{{ .resource }}], verbs: [list, watch]}
{{- if not .root.Values.dryRun }}
- {apiGroups: [tidegate.dev], resources: [{{ .resource }}/status], verbs: [patch]}
{{- end }}
{{- end }}
{{- end -}}

{{- define "tidegate.guardRules" -}}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
{{- end -}}

{{- define "tidegate.ownRules" -}}
{{- $name := include "tidegate.name" . -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, patch]}
{{- /* What is learned and reported. The controller makes these by an apply, which a Role can limit by name. */}}
{{- $parts := list }}
{{- range until 32 }}{{ $parts = append $parts (printf "%s-learned-%d" $name .) }}{{ end }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ join ", " $parts }}], verbs: [get{{ ternary "" ", create, patch" .Values.dryRun }}]}
{{- if and .Values.releaseHook.enabled (not .Values.dryRun) }}
{{- /* The release hook stops the controller first, and deletes its Lease and what it has learned last. */}}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [delete]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ join ", " $parts }}], verbs: [delete]}
- {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ include "tidegate.deployments" . }}], verbs: [get, patch]}
{{- end }}
{{- include "tidegate.objectRules" (dict "root" . "resource" "scalingbudgets") }}
{{- end -}}

{{/* Binds a role to the account, in `namespace` or else everywhere. With `rules` it makes the role, too. */}}
{{- define "tidegate.grant" }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := merge (pick . "name" "namespace" "annotations") (dict "labels" (include "tidegate.labels" .root | fromYaml)) }}
{{- if .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include .rules .root | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .role | default .name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "tidegate.account" .root }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end -}}

{{- if not .Values.serviceAccount.existing }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tidegate.account" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $global := include "tidegate.globalName" . }}
{{- include "tidegate.grant" (dict "root" . "name" (include "tidegate.name" .) "namespace" .Release.Namespace "rules" "tidegate.ownRules") }}
{{- if .Values.clusterWide }}
{{- include "tidegate.grant" (dict "root" . "name" $global "rules" "tidegate.workloadRules") }}
{{- else }}
{{- range include "tidegate.namespaces" . | fromJsonArray }}
{{- include "tidegate.grant" (dict "root" $ "name" $global "namespace" . "rules" "tidegate.workloadRules") }}
{{- end }}
{{- end }}
{{- if or (include "tidegate.guard.enabled" .) (include "tidegate.guard.isEnding" .) }}
{{- /* Argo CD cannot look for pods that are still leaving, so it keeps these rights until somebody removes them. */}}
{{- $keep := dict "argocd.argoproj.io/sync-options" "Prune=false" }}
{{- $grant := dict "root" . "name" (print $global ":guard") "rules" "tidegate.guardRules" "annotations" $keep }}
{{- if .Values.clusterWide }}
{{- include "tidegate.grant" $grant }}
{{- else }}
{{- range include "tidegate.namespaces" . | fromJsonArray }}
{{- include "tidegate.grant" (set $grant "namespace" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- if and (include "tidegate.rulesInCluster" .) (.Values.rulesFrom.cluster).aggregateRoles }}
{{- /* `admin` takes in `edit`, and `edit` takes in `view`. A budget is the platform's to write. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global }}:view
  labels: {{- include "tidegate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [tidegate.dev], resources: [scalingrules, scalingbudgets], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global }}:edit
  labels: {{- include "tidegate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [tidegate.dev], resources: [scalingrules], verbs: [create, update, patch, delete, deletecollection]}
{{- end }}
{{- if .Values.metricsApi.enabled }}
{{- $reader := "extension-apiserver-authentication-reader" }}
{{- include "tidegate.grant" (dict "root" . "name" (print $global ":front-proxy") "namespace" "kube-system" "role" $reader) }}
{{- end }}
{{- end }}
