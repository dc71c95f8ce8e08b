# The chart's values for cluster.yaml, which maps this port to 127.0.0.1:4222.
nats:
  service: {type: NodePort, nodePort: 30422}
