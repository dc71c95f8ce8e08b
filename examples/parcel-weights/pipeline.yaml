# Join: parcels that weigh more than their labels say. A scanner and a scale each send their own rows:
#   tidelock run pipeline.yaml --input labels=labels.csv --input scale=scale.jsonl
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: parcel-weights
spec:
  sources:
    - name: labels
      time: {from: [scanned_at]}
      fields:
        - {name: parcel, type: string}
        - {name: declared, type: int32, from: grams}
    - name: scale
      time: {from: [ts], format: unix}
      fields:
        - {name: parcel, type: string}
        - {name: weighed, type: int32, from: grams}
  window: {size: 5m}
  steps:
    # Rows pair within one window. A parcel that missed the scale gives no row.
    - join: {with: scale, by: [parcel]}
    - map:
        excess: weighed - declared
    - filter: excess > 100
    - sort: {orderBy: [excess desc]}
