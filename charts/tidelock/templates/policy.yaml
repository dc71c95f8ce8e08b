{{- /*
Helm cannot apply an object in the same pass as its CRD, so the first install makes the policy in a hook.
From then on it is an ordinary object of the release, which adopts it by the annotations below. A hook
every time would delete it at each upgrade, and for that moment the fleet would have no policy.
*/}}
{{- if .Values.policy.create -}}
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
    {{- if not (.Capabilities.APIVersions.Has "tidelock.dev/v1alpha1/AttestationPolicy") }}
    helm.sh/hook: post-install,post-upgrade,post-rollback
    {{- end }}
spec:
  {{- $spec := omit .Values.policy "create" }}
  {{- set $spec "backends" ($spec.backends | default (list .Values.agent.tee)) | toYaml | nindent 2 }}
{{- end }}
