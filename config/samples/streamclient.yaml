# Nobody holds the private half of this key. Make your own with:
#   tidelock client new gateway --send room-temperature@edge-1 --read room-temperature
apiVersion: tidelock.dev/v1alpha1
kind: StreamClient
metadata:
  name: gateway
spec:
  publicKey: tl1:A9XlLCN8toDMvxMsItIsRH3xvbJRHCZPRuboeuAg7mhrApiJlYKkw-LijISNnoLMPAT6BWv2wWXUTK3BL_01KJom
  send:
    - {pipeline: room-temperature, node: edge-1}
  read:
    - {pipeline: room-temperature}
