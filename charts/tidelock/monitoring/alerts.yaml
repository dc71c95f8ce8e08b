# Prometheus loads this file as it is. The rules assume no job name, and one fleet. See docs/monitoring.md.
groups:
  - name: tidelock-results
    rules:
      - alert: TidelockIncorrect
        # The counter catches a finding that came and went between scrapes, and the gauge one that outlived the verifier.
        expr: >-
          sum by (pipeline) (increase(tidelock_verifier_verdicts_total{verdict="Incorrect"}[15m])) > 0
          or max by (pipeline) (tidelock_instances{verdict="Incorrect"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "A node's evidence contradicts the plan of {{ $labels.pipeline }}. kubectl tidelock explain shows the finding."
      - alert: TidelockPartial
        expr: sum by (pipeline) (increase(tidelock_verifier_verdicts_total{verdict="Partial"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Results of {{ $labels.pipeline }} lack some input. kubectl tidelock explain names what is missing."
      - alert: TidelockFindingsOpen
        # It takes over when the two above fall silent.
        expr: sum by (pipeline) (max by (pipeline, incorrect) (tidelock_open_findings)) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has {{ $value }} finding(s) that nobody has acknowledged. kubectl tidelock explain lists them."
      - alert: TidelockInstancesStale
        expr: max by (pipeline) (tidelock_instances{verdict="Stale"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has {{ $value }} Stale instance(s): a node, a sender or a publisher has gone quiet, or a broker is unreachable."
      - alert: TidelockPipelineStalled
        expr: max by (pipeline, reason) (tidelock_pipeline_stalled) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} will not roll out until somebody acts: {{ $labels.reason }}."
      - alert: TidelockRelayDropping
        # No verdict covers a message once it is sealed for its subscribers.
        expr: sum by (pipeline) (increase(tidelock_agent_relay_dropped_deliveries_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The broker of {{ $labels.pipeline }} refuses deliveries. Check its access list and its limit on a message's size."

  - name: tidelock-nodes
    rules:
      - alert: TidelockNodesRefused
        expr: sum(max by (trust) (tidelock_nodes{state="Refused"})) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} node(s) are refused: a changed key, a revocation, or a TEE that the policy does not accept."
      - alert: TidelockNodesStale
        expr: sum(max by (trust) (tidelock_nodes{state="Stale"})) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} node(s) have stopped attesting."
      - alert: TidelockNodesWaiting
        expr: sum(max by (trust) (tidelock_nodes{state="Waiting"})) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} node(s) wait for kubectl tidelock node approve."
      - alert: TidelockNodesUnprotected
        expr: max by (trust) (tidelock_nodes{state="Attested", trust!="hardware"}) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} node(s) have {{ $labels.trust }} trust, which protects nothing."
      - alert: TidelockInstancesFailing
        expr: sum by (pipeline) (increase(tidelock_agent_instance_failures_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Agents say that {{ $labels.pipeline }} keeps failing."

  # While one of these fires, the silence of the others means nothing.
  - name: tidelock-centre
    rules:
      - alert: TidelockStatusesExpired
        expr: absent(tidelock_statuses_current == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No operator vouches for the fleet's statuses. It is down, has no leader, or cannot reach NATS.
      - alert: TidelockVerifierAbsent
        expr: absent(tidelock_verifier_instances)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The verifier is down or not scraped. While it is down, no result gets a verdict.
      - alert: TidelockGateAbsent
        expr: absent(tidelock_gate_requests_total)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The gate is down, is not scraped, or has had no request. Agents and readers have no other way in.
      - alert: TidelockNATSUnreachable
        expr: count(tidelock_nats_connected == 0) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of the centre's pods cannot reach NATS."
      - alert: TidelockLoginsRefused
        expr: sum by (kind) (rate(tidelock_gate_logins_total{outcome="refused"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The gate keeps refusing {{ $labels.kind }} logins. Its log says why."
      - alert: TidelockStorageFilling
        expr: >-
          max(kubelet_volume_stats_used_bytes{persistentvolumeclaim="tidelock-nats"}
          / kubelet_volume_stats_capacity_bytes{persistentvolumeclaim="tidelock-nats"}) > 0.75
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "NATS's volume is {{ $value | humanizePercentage }} full, and the fleet stops at 90%. Raise nats.storage.size, or set verifier.retention."
      - alert: TidelockNodesHeldBack
        expr: max(tidelock_gate_nodes_held_back) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "JetStream is nearly full, and {{ $value }} node(s) wait for room. The gate's log names them."
