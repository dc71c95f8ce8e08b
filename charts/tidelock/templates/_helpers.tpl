{{/*
Names do not include the release's: a cluster has one fleet, and the programs know their Secrets by name.
Helpers that concern one component take (list $ "COMPONENT").
*/}}

{{- define "tidelock.labels" -}}
app.kubernetes.io/name: tidelock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "tidelock.selector" -}}
app.kubernetes.io/name: tidelock
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The metadata of a component's namespaced objects. */}}
{{- define "tidelock.metadata" -}}
name: tidelock-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "tidelock.labels" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "tidelock.image" -}}
{{- $root := first . }}
{{- $component := eq (last .) "host" | ternary "agent" (last .) }}
{{- $image := $root.Values.image }}
{{- $name := eq $component "gate" | ternary "operator" $component }}
{{- $usual := printf "%s/tidelock-%s:%s" (trimSuffix "/" $image.registry) $name ($image.tag | default $root.Chart.AppVersion) -}}
image: {{ (get $root.Values $component).image | default $usual | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{- define "tidelock.natsURL" -}}
{{ .Values.nats.external.url | default (printf "tls://tidelock-nats.%s.svc:4222" .Release.Namespace) }}
{{- end }}

{{/* Not empty when the centre may run only on labelled nodes. */}}
{{- define "tidelock.centreRequired" -}}
{{- if or .Values.centre.required (without (append .Values.policy.backends .Values.agent.tee) "simulated") }}true{{ end }}
{{- end }}

{{/*
Kubernetes counts an offline node against a DaemonSet's maxUnavailable for as long as it is away,
so enough of them would halt an upgrade. `helm template` sees no nodes, and adds nothing.
*/}}
{{- define "tidelock.agentMaxUnavailable" -}}
{{- $allowed := int .Values.agent.maxUnavailable }}
{{- range (lookup "v1" "Node" "" "").items }}
  {{- $ready := false }}
  {{- range dig "status" "conditions" list . }}
    {{- if and (eq .type "Ready") (eq .status "True") }}{{ $ready = true }}{{ end }}
  {{- end }}
  {{- if not $ready }}{{ $allowed = add1 $allowed }}{{ end }}
{{- end }}
{{- $allowed }}
{{- end }}
