{{- if .Values.host.enabled }}
{{- $this := list . "host" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "tidelock.metadata" $this | nindent 2 }}
spec:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # All at once, however many nodes are offline: a running agent does not need this pod.
      maxUnavailable: 100000
  selector:
    matchLabels:
      {{- include "tidelock.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "tidelock.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "tidelock.podSpec" $this | nindent 6 }}
      containers:
        - {{ include "tidelock.container" $this | indent 10 | trim }}
          command: [/usr/bin/tidelock-host]
          args: [--state-dir=/var/lib/tidelock, --owner=65532]
          volumeMounts:
            - {name: state, mountPath: /var/lib/tidelock}
      volumes:
        - name: state
          hostPath: {path: {{ quote .Values.agent.stateDir }}, type: DirectoryOrCreate}
{{- end }}
