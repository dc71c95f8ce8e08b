{{- $this := list . "operator" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tidelock.metadata" $this | nindent 2 }}
spec:
  replicas: {{ int .Values.operator.replicas }}
  selector:
    matchLabels:
      {{- include "tidelock.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "tidelock.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "tidelock.podSpec" $this | nindent 6 }}
      containers:
        - {{ include "tidelock.service" $this | indent 10 | trim }}
            - --namespace={{ .Release.Namespace }}
            - --leader-elect
            - --nats-secret=tidelock-nats
            {{- range .Values.operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
      {{- if .Values.nats.external.ca }}
          volumeMounts:
            - {name: config, mountPath: /etc/tidelock, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tidelock-nats-ca}
      {{- end }}
