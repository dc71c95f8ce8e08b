# flights-lua.yaml with the sandbox's own CSV decoder in place of a pattern.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: flights-csv
spec:
  sources:
    - name: flights
      time: {from: [time_hour], maxDelay: 400d}
      fields:
        - {name: line, type: string, wholeRow: true, maxBytes: 160}
  window: {size: 30d}
  steps:
    - name: parse
      lua:
        map: |
          local cells = csv.split(row.line)
          return {carrier = cells[10], delay = tonumber(cells[9])}
        fields:
          - {name: carrier, type: string, maxBytes: 2}
          - {name: delay, type: int32}
    - name: delayed
      lua:
        filter: |
          return row.delay ~= nil and row.delay > 0
    - name: total
      lua:
        reduce: |
          acc = acc or {flights = 0, minutes = 0}
          acc.flights = acc.flights + 1
          acc.minutes = acc.minutes + row.delay
          acc.mean_delay = acc.minutes / acc.flights
          return acc
        by: [carrier]
        fields:
          - {name: flights, type: int64}
          - {name: mean_delay, type: float64}
