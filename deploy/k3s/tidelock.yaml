# Not run: this follows K3s's documentation. See ../README.md.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: tidelock
  namespace: kube-system
spec:
  chart: https://%{KUBERNETES_API}%/static/charts/tidelock-0.2.0.tgz
  targetNamespace: tidelock-system
  createNamespace: true
  # The default answers a failed upgrade by uninstalling the release, which stops every agent.
  failurePolicy: abort
  valuesContent: |-
    centre:
      required: true
    nats:
      service: {type: NodePort, nodePort: 30422}
