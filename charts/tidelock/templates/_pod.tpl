{{/* The parts that pods share. Each takes (list $ "COMPONENT") unless it says otherwise. */}}

{{- define "tidelock.podMetadata" -}}
{{- $root := first . }}
{{- $component := last . }}
{{- $annotations := dict }}
{{- if eq $component "nats" }}
  {{- $_ := set $annotations "checksum/config" (include "tidelock.natsConfig" $root | sha256sum) }}
{{- else if ne $component "host" }}
  {{- if and $root.Values.monitoring.annotations (ne $component "agent") }}
    {{- $annotations = dict "prometheus.io/scrape" "true" "prometheus.io/port" "8080" }}
  {{- end }}
  {{- with $root.Values.nats.external.ca }}{{ $_ := set $annotations "checksum/nats-ca" (sha256sum .) }}{{ end }}
{{- end }}
{{- /* No version, so that a chart's upgrade restarts only the pods that it changes. */}}
{{- $labels := set (include "tidelock.selector" . | fromYaml) "app.kubernetes.io/instance" $root.Release.Name -}}
labels:
  {{- merge $labels $root.Values.podLabels | toYaml | nindent 2 }}
{{- with merge $annotations $root.Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tidelock.podSpec" -}}
{{- $root := first . }}
{{- $component := last . }}
{{- $onEachNode := has $component (list "agent" "host") }}
{{- $place := $onEachNode | ternary $root.Values.agent $root.Values.centre -}}
serviceAccountName: tidelock-{{ $component }}
automountServiceAccountToken: {{ has $component (list "operator" "gate") }}
enableServiceLinks: false
securityContext:
  seccompProfile: {type: RuntimeDefault}
  {{- if eq $component "host" }}
  runAsUser: 0
  runAsGroup: 0
  {{- else }}
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with $place.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") $place.nodeSelector | toYaml | nindent 2 }}
{{- with $place.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if not $onEachNode }}
affinity:
  {{- include "tidelock.centreAffinity" . | nindent 2 }}
{{- else if $place.affinity }}
affinity:
  {{- toYaml $place.affinity | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tidelock.centreAffinity" -}}
{{- $label := (first .).Values.centre.nodeLabel -}}
nodeAffinity:
  {{- if include "tidelock.centreRequired" (first .) }}
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions: [{key: {{ quote $label }}, operator: Exists}]
  {{- else }}
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      preference:
        matchExpressions: [{key: {{ quote $label }}, operator: Exists}]
    - weight: 50
      preference:
        matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
  {{- end }}
{{- /* Spreading replicas must not outweigh a mere preference for trusted nodes. */}}
{{- if and (include "tidelock.centreRequired" (first .)) (has (last .) (list "operator" "gate")) }}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            {{- include "tidelock.selector" . | nindent 12 }}
{{- end }}
{{- end }}

{{- define "tidelock.container" -}}
name: {{ last . }}
{{ include "tidelock.image" . }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- if eq (last .) "host" }}
    add: [CHOWN{{ if eq (first .).Values.agent.tee "optee" }}, MKNOD{{ end }}]
    {{- end }}
{{- $resources := deepCopy (get (first .).Values (last .)).resources }}
{{- if and (eq (last .) "agent") (eq (first .).Values.agent.tee "optee") (first .).Values.host.enabled }}
  {{- $resources = merge $resources (dict "limits" (dict "tidelock.dev/tee" 1)) }}
{{- end }}
resources:
  {{- toYaml $resources | nindent 2 }}
{{- end }}

{{/* What the four services have in common. It ends in the list of flags, for the caller to continue. */}}
{{- define "tidelock.service" -}}
{{- $root := first . }}
{{- $component := last . }}
{{- $isAgent := eq $component "agent" -}}
{{ include "tidelock.container" . }}
command: [/usr/bin/tidelock-{{ $component }}]
ports:
  - {name: metrics, containerPort: 8080}
  - {name: health, containerPort: 8081}
  {{- if $isAgent }}
  - name: senders
    containerPort: 7447
    {{- with int $root.Values.agent.hostPort }}
    hostPort: {{ . }}
    {{- end }}
  {{- end }}
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
args:
  - --health-probe-bind-address=:8081
  - --metrics-bind-address=:8080
  - {{ print "--nats-url=" (and $isAgent $root.Values.agent.natsURL | default (include "tidelock.natsURL" $root)) | quote }}
  {{- if $root.Values.nats.external.ca }}
  - --nats-ca=/etc/tidelock/nats-ca.crt
  {{- end }}
{{- end }}

{{/* A source for the projected volume at /etc/tidelock. It takes $. */}}
{{- define "tidelock.caSource" -}}
{{- if .Values.nats.external.ca -}}
- configMap: {name: tidelock-nats-ca}
{{- end }}
{{- end }}
