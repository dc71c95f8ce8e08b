apiVersion: tidelock.dev/v1alpha1
kind: StreamRelay
metadata:
  name: ward
spec:
  placement:
    nodeSelector: {site: ward-3}
  broker: {url: "mqtts://broker.ward.example"}
  topics: ["ward/#"]
---
# Nobody holds the private half of this key. Make your own with tidelock client new.
apiVersion: tidelock.dev/v1alpha1
kind: StreamClient
metadata:
  name: bed-7
spec:
  publicKey: tl1:A9XlLCN8toDMvxMsItIsRH3xvbJRHCZPRuboeuAg7mhrApiJlYKkw-LijISNnoLMPAT6BWv2wWXUTK3BL_01KJom
  publish:
    - {relay: ward, topics: [ward/bed-7/+]}
  subscribe:
    - {relay: ward, topics: ["ward/bed-7/alarms/#"]}
