# Distinct: how many different taxis ended a trip in the last ten minutes, every five.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: taxis-at-work
spec:
  sources:
    - name: trips
      time: {from: [ended_at]}
      fields:
        - {name: taxi, type: string}
  window: {size: 10m, every: 5m}
  steps:
    # The count is exact. A taxi that works in both halves of a window counts once.
    - aggregate:
        values: {taxis: countDistinct(taxi), trips: count()}
