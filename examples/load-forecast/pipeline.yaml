# A forecast of each house's load in the next minute: a moving average of its load in the minutes so far.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: load-forecast
spec:
  sources:
    - name: meters
      time: {from: [ts], format: unix}
      fields:
        - {name: house, type: int32}
        - {name: plug, type: int32}
        - {name: watts, type: float64}
  window: {size: 1m}
  steps:
    # A house's load is the sum of its plugs' mean loads.
    - aggregate:
        by: [house, plug]
        values: {load: avg(watts)}
    - aggregate:
        by: [house]
        values: {load: sum(load)}
    # This minute counts for 0.4, and the last forecast for 0.6. House 2 is silent for a minute, and keeps its forecast.
    - smooth: {by: [house], value: load, alpha: 0.4, as: forecast}
