{{- /*
Helm cannot apply an object in the same pass as its CRD, so the first install makes the policy in a hook.
From then on it is an ordinary object of the release, which adopts it by the annotations below. A hook
every time would delete it at each upgrade, and for that moment the fleet would have no policy.
*/}}
{{- if .Values.policy.create }}
{{- $known := .Capabilities.APIVersions.Has "tidelock.dev/v1alpha1/AttestationPolicy" }}
{{- /* Taking over somebody's policy would merge the two, and go on accepting what these values do not list. */}}
{{- with and $known (lookup "tidelock.dev/v1alpha1" "AttestationPolicy" "" "default") }}
  {{- if not (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) }}
    {{- fail "this cluster has an AttestationPolicy that is not Helm's: set policy.create=false to keep it, or move its spec to the values under policy and delete it" }}
  {{- end }}
{{- end -}}
apiVersion: tidelock.dev/v1alpha1
kind: AttestationPolicy
metadata:
  name: default
  labels:
    {{- include "tidelock.labels" . | nindent 4 }}
  annotations:
    meta.helm.sh/release-name: {{ quote .Release.Name }}
    meta.helm.sh/release-namespace: {{ quote .Release.Namespace }}
    helm.sh/resource-policy: keep
    {{- if not $known }}
    helm.sh/hook: post-install,post-upgrade,post-rollback
    {{- end }}
spec:
  {{- $spec := omit .Values.policy "create" }}
  {{- /* Left out unless it is set: in the upgrade that brings the field, the CRD does not know it yet. */}}
  {{- if not $spec.forbidLua }}{{ $_ := unset $spec "forbidLua" }}{{ end }}
  {{- set $spec "backends" ($spec.backends | default (list .Values.agent.tee)) | toYaml | nindent 2 }}
{{- end }}
