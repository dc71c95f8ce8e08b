# These are the defaults, which also hold when a cluster has no policy.
apiVersion: tidelock.dev/v1alpha1
kind: AttestationPolicy
metadata:
  name: default
spec:
  backends: [simulated, optee]
  builds: [] # any
  devices: [] # each is {node: edge-1, fingerprint: "sha256:…"}
  attestEvery: 1m
  quietAfter: 30s
  certificateLifetime: 24h
