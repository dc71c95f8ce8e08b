{{- define "tidelock.networkPolicy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tidelock.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tidelock.selector" . | nindent 6 }}
{{- end }}

{{- /* A rule that admits peers to a port. It takes (list PORT PEERS). */}}
{{- define "tidelock.admit" -}}
- ports: [{port: {{ first . }}, protocol: TCP}]
  {{- with last . }}
  from: {{ toJson . }}
  {{- end }}
{{- end }}

{{- $values := .Values.networkPolicy }}
{{- $bundled := not .Values.nats.external.url }}
{{- if $values.enabled }}

{{- /* A policy cannot name the API server, or a NATS outside the cluster. So only the verifier's egress is known. */}}
{{- range list "operator" "gate" "verifier" "agent" }}
{{- $confined := and $bundled (eq . "verifier") }}
---
{{ include "tidelock.networkPolicy" (list $ .) }}
  policyTypes: [Ingress{{ if $confined }}, Egress{{ end }}]
  ingress:
    {{- include "tidelock.admit" (list 8080 $values.metricsFrom) | nindent 4 }}
    {{- if eq . "agent" }}
    {{- include "tidelock.admit" (list 7447 $values.sendersFrom) | nindent 4 }}
    {{- end }}
  {{- if $confined }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 4222, protocol: TCP}]
      to:
        - podSelector:
            matchLabels:
              {{- include "tidelock.selector" (list $ "nats") | nindent 14 }}
  {{- end }}
{{- end }}

{{- if $bundled }}
{{- $own := dict "podSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "tidelock")) }}
---
{{ include "tidelock.networkPolicy" (list . "nats") }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- include "tidelock.admit" (list 4222 (and $values.natsFrom (append $values.natsFrom $own))) | nindent 4 }}
{{- end }}

{{- if .Values.host.enabled }}
---
{{ include "tidelock.networkPolicy" (list . "host") }}
  policyTypes: [Ingress, Egress]
{{- end }}
{{- end }}
