{{- /* It takes (list $ NAME LABELS). */}}
{{- define "tidelock.monitoringMetadata" -}}
name: {{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- merge (dict) (last .) (include "tidelock.labels" (first .) | fromYaml) | toYaml | nindent 2 }}
{{- end }}

{{- $values := .Values.monitoring }}
{{- if $values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tidelock.monitoringMetadata" (list . "tidelock-centre" $values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tidelock}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [operator, verifier, gate]}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $values.podMonitor.interval }}
{{- if $values.podMonitor.agents }}
---
# A node can serve whatever it likes. It must not speak for the centre, or flood Prometheus.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tidelock.monitoringMetadata" (list . "tidelock-agent" $values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tidelock.selector" (list . "agent") | nindent 6 }}
  sampleLimit: 500
  labelLimit: 16
  labelValueLengthLimit: 512
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $values.podMonitor.interval }}
      honorLabels: false
      honorTimestamps: false
      followRedirects: false
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
      metricRelabelings:
        - {action: keep, sourceLabels: [__name__], regex: "tidelock_agent_.+|process_(cpu_seconds_total|resident_memory_bytes)"}
{{- end }}
{{- end }}

{{- if $values.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tidelock.monitoringMetadata" (list . "tidelock" $values.rules.labels) | nindent 2 }}
spec:
  {{- $groups := list }}
  {{- range (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
    {{- $rules := list }}
    {{- range .rules }}
      {{- if not (has .alert $values.rules.disabled) }}{{ $rules = append $rules . }}{{ end }}
    {{- end }}
    {{- if $rules }}{{ $groups = append $groups (set . "rules" $rules) }}{{ end }}
  {{- end }}
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}

{{- if $values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tidelock.monitoringMetadata" (list . "tidelock-dashboard" $values.dashboard.labels) | nindent 2 }}
data:
  tidelock.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
