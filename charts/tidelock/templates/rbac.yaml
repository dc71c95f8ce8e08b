{{- $components := list "operator" "gate" "verifier" "agent" }}
{{- if .Values.host.enabled }}{{ $components = append $components "host" }}{{ end }}
{{- if not .Values.nats.external.url }}{{ $components = append $components "nats" }}{{ end }}
{{- range $components }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tidelock.metadata" (list $ .) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}

{{- /* Only the operator and the gate have rights. The operator's come from the markers in its source. */}}
{{- $roles := list }}
{{- range .Files.Get "generated/role.yaml" | splitList "\n---\n" }}
  {{- $roles = append $roles (fromYaml .) }}
{{- end }}
{{- $roles = append $roles (include "tidelock.gateRole" . | fromYaml) }}

{{- range $roles }}
{{- $metadata := dict "name" .metadata.name "labels" (include "tidelock.labels" $ | fromYaml) }}
{{- if eq .kind "Role" }}{{ $_ := set $metadata "namespace" $.Release.Namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .metadata.name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}

{{- define "tidelock.gateRole" -}}
kind: ClusterRole
metadata: {name: tidelock-gate}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [tidelock.dev], resources: [streamclients, streampipelines], verbs: [get, list, watch]}
{{- end }}
