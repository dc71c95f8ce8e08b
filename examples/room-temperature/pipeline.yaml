# The temperature of each room, minute by minute, without the readings of a faulty sensor.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: room-temperature
spec:
  sources:
    - name: readings
      time: {from: [measured_at], maxDelay: 30s}
      fields:
        - {name: room, type: string}
        - {name: celsius, type: float64}
  window: {size: 1m}
  steps:
    - filter: celsius > -40 && celsius < 60
    - aggregate:
        by: [room]
        values:
          mean: avg(celsius)
          warmest: max(celsius)
          samples: count()
  freshness: 5s
