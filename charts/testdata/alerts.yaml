# promtool's unit tests of the alerts. TestAlerts runs them.
rule_files: [../tidelock/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy fleet raises nothing, through a restart and a short outage
    interval: 1m
    input_series:
      - {series: 'tidelock_statuses_current', values: '1x10 0 0 1x80'}
      - {series: 'tidelock_verifier_instances', values: '2x10 stale _ 2x80'}
      - {series: 'tidelock_nats_connected', values: '1x10 0 0 1x80'}
      - {series: 'tidelock_gate_requests_total{kind="node", outcome="accepted"}', values: '0+1x90'}
      - {series: 'tidelock_gate_logins_total{kind="node", outcome="refused"}', values: '0x10 5x80'}
      - {series: 'tidelock_nodes{state="Attested", trust="hardware"}', values: '2x90'}
      - {series: 'tidelock_nodes{state="Stale", trust="hardware"}', values: '0x10 2 2 0x80'}
      - {series: 'tidelock_nodes{state="Waiting", trust="simulated"}', values: '1x30 0x60'}
      - {series: 'tidelock_instances{pipeline="a/p", verdict="Incorrect"}', values: '0x90'}
      - {series: 'tidelock_instances{pipeline="a/p", verdict="Stale"}', values: '0x10 2 2 0x80'}
      - {series: 'tidelock_verifier_verdicts_total{pipeline="a/p", verdict="Verified"}', values: '0+9x10 0+9x80'}
      - {series: 'tidelock_verifier_verdicts_total{pipeline="a/p", verdict="Incorrect"}', values: '0x90'}
      - {series: 'tidelock_agent_instance_failures_total{pipeline="a/p"}', values: '0x10 1x80'}
      - {series: 'kubelet_volume_stats_used_bytes{persistentvolumeclaim="tidelock-nats"}', values: '70x90'}
      - {series: 'kubelet_volume_stats_capacity_bytes{persistentvolumeclaim="tidelock-nats"}', values: '100x90'}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: a centre that is gone is not mistaken for a quiet one
    interval: 1m
    input_series:
      - {series: 'tidelock_statuses_current', values: '1x5 stale'}
      - {series: 'tidelock_verifier_instances', values: '2x5 stale'}
      - {series: 'tidelock_gate_requests_total{kind="node", outcome="accepted"}', values: '2x5 stale'}
    alert_rule_test:
      - alertname: TidelockStatusesExpired
        eval_time: 9m
        exp_alerts: &expired
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No operator vouches for the fleet's statuses. It is down, has no leader, or cannot reach NATS."}
      - alertname: TidelockVerifierAbsent
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The verifier is down or not scraped. While it is down, no result gets a verdict."}
      - alertname: TidelockGateAbsent
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The gate is down, is not scraped, or has had no request. Agents and readers have no other way in."}

  - name: a centre in trouble
    interval: 1m
    input_series:
      - {series: 'tidelock_statuses_current', values: '0x30'}
      - {series: 'tidelock_nats_connected{instance="operator"}', values: '0x30'}
      - {series: 'tidelock_nats_connected{instance="gate"}', values: '1x30'}
      - {series: 'tidelock_gate_logins_total{kind="reader", outcome="refused"}', values: '0+1x30'}
      - {series: 'kubelet_volume_stats_used_bytes{persistentvolumeclaim="tidelock-nats"}', values: '80x30'}
      - {series: 'kubelet_volume_stats_capacity_bytes{persistentvolumeclaim="tidelock-nats"}', values: '100x30'}
    alert_rule_test:
      - {alertname: TidelockStatusesExpired, eval_time: 3m, exp_alerts: *expired}
      - alertname: TidelockNATSUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "1 of the centre's pods cannot reach NATS."}
      - alertname: TidelockLoginsRefused
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, kind: reader}
            exp_annotations: {summary: "The gate keeps refusing reader logins. Its log says why."}
      - alertname: TidelockStorageFilling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "NATS's volume is 80% full, and the fleet stops at 90%. Raise nats.storage.size, or set verifier.retention."}

  - name: one bad verdict is enough, whichever service shows it
    interval: 1m
    input_series:
      - {series: 'tidelock_verifier_verdicts_total{pipeline="a/brief", verdict="Incorrect"}', values: '0 0 1x30'}
      - {series: 'tidelock_instances{pipeline="a/lasting", verdict="Incorrect"}', values: '0 0 1x30'}
      - {series: 'tidelock_verifier_verdicts_total{pipeline="a/p", verdict="Partial"}', values: '0 0 1x30'}
    alert_rule_test:
      - alertname: TidelockIncorrect
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, pipeline: a/brief}
            exp_annotations: {summary: "A node's evidence contradicts the plan of a/brief. kubectl tidelock explain shows the finding."}
          - &lasting
            exp_labels: {severity: critical, pipeline: a/lasting}
            exp_annotations: {summary: "A node's evidence contradicts the plan of a/lasting. kubectl tidelock explain shows the finding."}
      - {alertname: TidelockIncorrect, eval_time: 30m, exp_alerts: [*lasting]}
      - alertname: TidelockPartial
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: a/p}
            exp_annotations: {summary: "Results of a/p lack some input. kubectl tidelock explain names what is missing."}

  - name: findings are open until they are acknowledged
    interval: 1m
    input_series:
      - {series: 'tidelock_open_findings{pipeline="a/p", incorrect="true"}', values: '1x30 0x10'}
      - {series: 'tidelock_open_findings{pipeline="a/p", incorrect="false"}', values: '2x30 0x10'}
    alert_rule_test:
      - alertname: TidelockFindingsOpen
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: a/p}
            exp_annotations: {summary: "a/p has 3 finding(s) that nobody has acknowledged. kubectl tidelock explain lists them."}
      - {alertname: TidelockFindingsOpen, eval_time: 32m, exp_alerts: []}

  - name: pipelines in trouble
    interval: 1m
    input_series:
      - {series: 'tidelock_instances{pipeline="a/p", verdict="Stale"}', values: '3x20'}
      - {series: 'tidelock_pipeline_stalled{pipeline="a/p", reason="InvalidSpec"}', values: '1x20'}
      - {series: 'tidelock_agent_instance_failures_total{pipeline="a/p"}', values: '0+1x20'}
      - {series: 'tidelock_agent_relay_dropped_deliveries_total{pipeline="a/relay/new"}', values: '0x5 3x15'}
      - {series: 'tidelock_agent_relay_dropped_deliveries_total{pipeline="a/relay/old"}', values: '3x20'}
    alert_rule_test:
      - alertname: TidelockRelayDropping
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: a/relay/new}
            exp_annotations: {summary: "The broker of a/relay/new refuses deliveries. Check its access list and its limit on a message's size."}
      - alertname: TidelockInstancesStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: a/p}
            exp_annotations: {summary: "a/p has 3 Stale instance(s): a node, a sender or a publisher has gone quiet, or a broker is unreachable."}
      - alertname: TidelockPipelineStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: a/p, reason: InvalidSpec}
            exp_annotations: {summary: "a/p will not roll out until somebody acts: InvalidSpec."}
      - alertname: TidelockInstancesFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: a/p}
            exp_annotations: {summary: "Agents say that a/p keeps failing."}

  - name: nodes are counted once, even while two operators report them
    interval: 1m
    input_series:
      - {series: 'tidelock_nodes{state="Refused", trust="hardware", pod="old"}', values: '1x60'}
      - {series: 'tidelock_nodes{state="Refused", trust="hardware", pod="new"}', values: '1x60'}
      - {series: 'tidelock_nodes{state="Refused", trust="unknown", pod="new"}', values: '2x60'}
      - {series: 'tidelock_nodes{state="Stale", trust="hardware"}', values: '4x60'}
      - {series: 'tidelock_nodes{state="Waiting", trust="hardware"}', values: '5x60'}
      - {series: 'tidelock_nodes{state="Attested", trust="simulated"}', values: '6x60'}
      - {series: 'tidelock_nodes{state="Attested", trust="hardware"}', values: '7x60'}
    alert_rule_test:
      - alertname: TidelockNodesRefused
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "3 node(s) are refused: a changed key, a revocation, or a TEE that the policy does not accept."}
      - alertname: TidelockNodesStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "4 node(s) have stopped attesting."}
      - alertname: TidelockNodesWaiting
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "5 node(s) wait for kubectl tidelock node approve."}
      - alertname: TidelockNodesUnprotected
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: info, trust: simulated}
            exp_annotations: {summary: "6 node(s) have simulated trust, which protects nothing."}

  - name: nodes that wait for room are counted once, whichever gate refuses them
    interval: 1m
    input_series:
      - {series: 'tidelock_gate_nodes_held_back{pod="a"}', values: '2x10'}
      - {series: 'tidelock_gate_nodes_held_back{pod="b"}', values: '1x10'}
    alert_rule_test:
      - {alertname: TidelockNodesHeldBack, eval_time: 4m, exp_alerts: []}
      - alertname: TidelockNodesHeldBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "JetStream is nearly full, and 2 node(s) wait for room. The gate's log names them."}
