# What a taxi trip from each district typically costs, every ten minutes. The median and the quantile are exact.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: typical-fares
spec:
  sources:
    - name: trips
      time: {from: [ended_at]}
      fields:
        - {name: district, type: string}
        - {name: fare, type: float64}
  window: {size: 10m}
  steps:
    - aggregate:
        by: [district]
        values:
          median: median(fare)
          p90: quantile(fare, 0.9)
          spread: stddev(fare)
