apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - attestationpolicy.yaml
  - securenode.yaml
  - streampipeline.yaml
  - streamclient.yaml
  - streamrelay.yaml
