{{- if .Values.host.enabled }}
{{- $this := list . "host" }}
{{- $optee := eq .Values.agent.tee "optee" }}
{{- $ta := and $optee .Values.host.ta.configMap -}}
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
          args:
            - --state-dir=/var/lib/tidelock
            - --owner=65532
            {{- if $optee }}
            - --device=/dev/tee0
            {{- end }}
            {{- if $ta }}
            - --ta-from=/etc/tidelock/ta
            - --ta-dir=/host/ta
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/tidelock}
            {{- if $optee }}
            - {name: device, mountPath: /dev/tee0, readOnly: true}
            - {name: run, mountPath: /run/tidelock}
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
            {{- end }}
            {{- if $ta }}
            - {name: signed, mountPath: /etc/tidelock/ta, readOnly: true}
            - {name: installed, mountPath: /host/ta}
            {{- end }}
      volumes:
        - name: state
          hostPath: {path: {{ quote .Values.agent.stateDir }}, type: DirectoryOrCreate}
        {{- if $optee }}
        # Only for the device's numbers: a hostPath does not let a pod open a device.
        - name: device
          hostPath: {path: {{ quote .Values.host.device }}, type: CharDevice}
        - name: run
          hostPath: {path: /run/tidelock, type: DirectoryOrCreate}
        - name: plugins
          hostPath: {path: {{ quote .Values.host.pluginDir }}, type: Directory}
        {{- end }}
        {{- if $ta }}
        - name: signed
          projected:
            sources:
              - configMap: {name: {{ quote $ta }}}
              {{- with .Values.host.ta.luaConfigMap }}
              - configMap: {name: {{ quote . }}, optional: true}
              {{- end }}
        - name: installed
          hostPath: {path: {{ quote .Values.host.ta.dir }}, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
