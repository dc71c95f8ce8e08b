{{- $this := list . "nats" }}
{{- $nats := .Values.nats }}
{{- if not $nats.external.url -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tidelock.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  serviceName: tidelock-nats
  # With the default, a pod that never became ready would also block the upgrade that mends it.
  podManagementPolicy: Parallel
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
          args: [--config, /etc/nats/nats.conf]
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          # Recovering a large store after a crash takes minutes.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: {name: tidelock-nats}
              - secret:
                  name: tidelock-nats
                  items:
                    - {key: tls.crt, path: tls.crt}
                    - {key: tls.key, path: tls.key}
                    - {key: auth.conf, path: auth.conf}
        - name: data
          persistentVolumeClaim:
            claimName: {{ $nats.storage.existingClaim | default "tidelock-nats" | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tidelock.metadata" $this | nindent 2 }}
data:
  nats.conf: |
    {{- include "tidelock.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tidelock.metadata" $this | nindent 2 }}
  {{- with $nats.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $nats.service.type }}
  {{- with $nats.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "tidelock.selector" $this | nindent 4 }}
  ports:
    - name: nats
      port: 4222
      targetPort: nats
      appProtocol: tcp # the server speaks first, which a mesh's protocol sniffing would wait on
      {{- with int $nats.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- if not $nats.storage.existingClaim }}
---
# Not a volumeClaimTemplate, which an upgrade could not make larger.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tidelock.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $nats.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $nats.storage.size }}}
{{- end }}
{{- else if $nats.external.ca -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidelock-nats-ca
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "tidelock.labels" . | nindent 4 }}
data:
  nats-ca.crt: {{ quote $nats.external.ca }}
{{- end }}
