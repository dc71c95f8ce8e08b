# Power: the houses with the most plugs that draw more than the average plug.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: hungry-plugs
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
    # Each plug's mean load. It has a name, because two steps read it.
    - name: plugs
      aggregate:
        by: [house, plug]
        values: {load: avg(watts)}
    # One row: the mean of those.
    - name: overall
      aggregate:
        values: {typical: avg(load)}
    # A join with no `by` puts that row beside every plug's.
    - from: plugs
      join: {with: overall}
    - filter: load > typical
    - aggregate:
        by: [house]
        values: {hungry_plugs: count()}
    - top: {k: 3, orderBy: [hungry_plugs desc, house]}
