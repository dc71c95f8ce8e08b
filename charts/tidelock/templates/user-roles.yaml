{{- /* It takes (list $ NAME). Kubernetes itself adds view to edit, and edit to admin. */}}
{{- define "tidelock.userRole" -}}
{{- $root := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidelock-{{ index . 1 }}
  labels:
    {{- include "tidelock.labels" $root | nindent 4 }}
    {{- if and $root.Values.rbac.aggregate (has (index . 1) (list "view" "edit" "admin")) }}
    rbac.authorization.k8s.io/aggregate-to-{{ index . 1 }}: "true"
    {{- end }}
rules:
  - apiGroups: [tidelock.dev]
    resources: [streampipelines, streamrelays, streamclients, pipelineinstances, securenodes, attestationpolicies, fleetstatuses, acknowledgements]
    verbs: [get, list, watch]
{{- end }}

{{- if .Values.rbac.userRoles }}
---
{{ include "tidelock.userRole" (list . "view") }}
---
{{ include "tidelock.userRole" (list . "edit") }}
  - apiGroups: [tidelock.dev]
    resources: [streampipelines, streamrelays]
    verbs: [create, update, patch, delete, deletecollection]
---
# Whoever can write a StreamClient can read the results and the relayed messages of its namespace, and send to both.
{{ include "tidelock.userRole" (list . "admin") }}
  - apiGroups: [tidelock.dev]
    resources: [streampipelines, streamrelays, streamclients, acknowledgements]
    verbs: [create, update, patch, delete, deletecollection]
---
# For whoever is on call: acknowledging ends an instance's Incorrect state, and changes no pipeline or client.
{{ include "tidelock.userRole" (list . "acknowledger") }}
  - apiGroups: [tidelock.dev]
    resources: [acknowledgements]
    verbs: [create]
---
# Approving a node trusts it with every namespace's rows, so no standard role includes this one.
{{ include "tidelock.userRole" (list . "approver") }}
  - apiGroups: [tidelock.dev]
    resources: [securenodes]
    verbs: [create, update, patch, delete]
---
# `tidelock evidence export` reaches the verifier by a port-forward. That gives every namespace's evidence, and no row.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tidelock.metadata" (list . "exporter") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- end }}
