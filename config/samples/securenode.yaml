# The operator makes a SecureNode when its node first attests, and `tidelock node approve` fills in the spec.
apiVersion: tidelock.dev/v1alpha1
kind: SecureNode
metadata:
  name: edge-1
spec: {} # approvedFingerprint: "sha256:…"
