{{- /* It takes (list $ NAME). Kubernetes itself adds view to edit, and edit to admin. */}}
{{- define "tidelock.userRole" -}}
{{- $root := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidelock-{{ index . 1 }}
  labels:
    {{- include "tidelock.labels" $root | nindent 4 }}
    {{- if and $root.Values.rbac.aggregate (ne (index . 1) "approver") }}
    rbac.authorization.k8s.io/aggregate-to-{{ index . 1 }}: "true"
    {{- end }}
rules:
  - apiGroups: [tidelock.dev]
    resources: [streampipelines, streamclients, pipelineinstances, securenodes, attestationpolicies, fleetstatuses]
    verbs: [get, list, watch]
{{- end }}

{{- if .Values.rbac.userRoles }}
---
{{ include "tidelock.userRole" (list . "view") }}
---
{{ include "tidelock.userRole" (list . "edit") }}
  - apiGroups: [tidelock.dev]
    resources: [streampipelines]
    verbs: [create, update, patch, delete, deletecollection]
---
# Whoever can write a StreamClient can read the results of its namespace, and send rows to it.
{{ include "tidelock.userRole" (list . "admin") }}
  - apiGroups: [tidelock.dev]
    resources: [streampipelines, streamclients]
    verbs: [create, update, patch, delete, deletecollection]
---
# Approving a node trusts it with every namespace's rows, so no standard role includes this one.
{{ include "tidelock.userRole" (list . "approver") }}
  - apiGroups: [tidelock.dev]
    resources: [securenodes]
    verbs: [create, update, patch, delete]
{{- end }}
