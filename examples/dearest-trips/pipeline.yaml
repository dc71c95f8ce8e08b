# TopK: the two dearest taxi trips from each district, every ten minutes.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: dearest-trips
spec:
  sources:
    - name: trips
      time: {from: [ended_at]}
      fields:
        - {name: taxi, type: string}
        - {name: district, type: string}
        - {name: fare, type: float64}
  window: {size: 10m}
  steps:
    # `top` keeps whole rows, and they print in its order.
    - top: {k: 2, by: [district], orderBy: [fare desc]}
    - select: [district, fare, taxi]
