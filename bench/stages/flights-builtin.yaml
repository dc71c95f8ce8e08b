# flights-lua.yaml in built-in steps. The sender parses the lines, and sends two columns.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: flights-builtin
spec:
  sources:
    - name: flights
      time: {from: [time_hour], maxDelay: 400d}
      fields:
        - {name: carrier, type: string, maxBytes: 2}
        - {name: delay, type: int32, from: arr_delay}
  window: {size: 30d}
  steps:
    - filter: delay > 0
    - aggregate:
        by: [carrier]
        values: {flights: count(), mean_delay: avg(delay)}
