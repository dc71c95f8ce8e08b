# Not run: this follows kind's documentation. See ../README.md.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: tidelock
nodes:
  - role: control-plane
    extraPortMappings: # NATS, for readers
      - {containerPort: 30422, hostPort: 4222, listenAddress: 127.0.0.1}
  - role: worker
    extraPortMappings: # the agent, for senders
      - {containerPort: 7447, hostPort: 7447, listenAddress: 127.0.0.1}
  - role: worker
    extraPortMappings:
      - {containerPort: 7447, hostPort: 7448, listenAddress: 127.0.0.1}
