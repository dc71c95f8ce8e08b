apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/tidelock.dev_acknowledgements.yaml
  - bases/tidelock.dev_attestationpolicies.yaml
  - bases/tidelock.dev_fleetstatuses.yaml
  - bases/tidelock.dev_pipelineinstances.yaml
  - bases/tidelock.dev_securenodes.yaml
  - bases/tidelock.dev_streamclients.yaml
  - bases/tidelock.dev_streampipelines.yaml
  - bases/tidelock.dev_streamrelays.yaml
