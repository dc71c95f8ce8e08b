# WinSum: the water that a whole site drew in each quarter of an hour.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: water-use
spec:
  sources:
    - name: meters
      # The meters' rows reach the gateway a little out of order, so each window waits a minute for them.
      time: {from: [read_at], maxDelay: 1m}
      fields:
        - {name: litres, type: int32}
  window: {size: 15m}
  steps:
    - aggregate:
        values: {litres: sum(litres)}
