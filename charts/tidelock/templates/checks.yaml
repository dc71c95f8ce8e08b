{{- /* Values that the schema allows one by one, and that cannot work together. */}}
{{- $nats := .Values.nats }}
{{- if and $nats.external.ca (not $nats.external.url) }}
  {{- fail "nats.external.ca is for your own NATS: set nats.external.url too, or remove it" }}
{{- end }}
{{- if and $nats.service.nodePort (eq $nats.service.type "ClusterIP") }}
  {{- fail "nats.service.nodePort needs nats.service.type NodePort or LoadBalancer" }}
{{- end }}
{{- if and $nats.service.loadBalancerSourceRanges (ne $nats.service.type "LoadBalancer") }}
  {{- fail "nats.service.loadBalancerSourceRanges needs nats.service.type LoadBalancer: use networkPolicy.natsFrom with other types" }}
{{- end }}
{{- if and .Values.policy.create .Values.policy.backends (not (has .Values.agent.tee .Values.policy.backends)) }}
  {{- fail (printf "policy.backends lacks agent.tee, so every node would be refused: add %s" .Values.agent.tee) }}
{{- end }}
{{- if contains "teepriv" .Values.host.device }}
  {{- fail "host.device names tee-supplicant's device, with which a pod could answer for the host: use /dev/tee0" }}
{{- end }}
