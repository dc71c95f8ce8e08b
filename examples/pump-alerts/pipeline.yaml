# No window: each reading of a pump that runs hot or shakes comes straight through. The input is nested JSON.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: pump-alerts
spec:
  sources:
    - name: pumps
      time: {from: [ts], format: unixMilli}
      fields:
        - {name: pump, type: string, from: device.id}
        - {name: celsius, type: float32, from: bearing.celsius}
        - {name: vibration, type: float32, from: bearing.mm_per_s}
  steps:
    - filter: celsius > 85 || vibration > 7
    - map:
        cause: 'celsius > 85 ? "heat" : "vibration"'
    - select: [time, pump, cause]
