# Two beds publish their readings. The nurse gets those of both, and a visiting doctor only the pulse of bed 7.
# `tidelock relay run` makes the clients' keys. In a cluster, each has a publicKey from `tidelock client new`.
apiVersion: tidelock.dev/v1alpha1
kind: StreamRelay
metadata: {name: ward}
spec:
  broker: {url: "mqtt://localhost"}
  topics: ["ward/#"]
---
apiVersion: tidelock.dev/v1alpha1
kind: StreamClient
metadata: {name: bed-7}
spec:
  publish:
    - {relay: ward, topics: [ward/bed-7/+]}
---
apiVersion: tidelock.dev/v1alpha1
kind: StreamClient
metadata: {name: bed-8}
spec:
  publish:
    - {relay: ward, topics: [ward/bed-8/+]}
---
apiVersion: tidelock.dev/v1alpha1
kind: StreamClient
metadata: {name: nurse}
spec:
  subscribe:
    - {relay: ward, topics: ["ward/#"]}
---
apiVersion: tidelock.dev/v1alpha1
kind: StreamClient
metadata: {name: doctor}
spec:
  subscribe:
    - {relay: ward, topics: [ward/bed-7/pulse]}
