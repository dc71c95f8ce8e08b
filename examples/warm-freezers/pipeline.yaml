# Lua in the TEE: for how many readings in a row was each freezer too warm? Each message is sent whole, and parsed there.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: warm-freezers
spec:
  sources:
    - name: messages
      time: {from: [ts], format: unix}
      fields:
        - {name: raw, type: string, wholeRow: true, maxBytes: 256}
  window: {size: 10m}
  steps:
    - lua:
        map: |
          local message = json.decode(row.raw)
          local warmest
          for _, probe in pairs(message.probes) do
            local celsius = tonumber(probe)
            if celsius then warmest = math.max(warmest or celsius, celsius) end
          end
          return warmest and {at = message.ts, unit = message.unit, warmest = warmest}
        fields:
          - {name: at, type: int64}
          - {name: unit, type: string}
          - {name: warmest, type: float64}
    - lua:
        filter: return row.unit:match("^freezer%-%d+$")
    - select: [at, unit, warmest]
    - lua:
        # Rows come ordered by their columns in name order, so here by `at`.
        reduce: |
          acc = acc or {streak = 0, longest = 0}
          acc.streak = row.warmest > -15 and acc.streak + 1 or 0
          acc.longest = math.max(acc.longest, acc.streak)
          return acc
        by: [unit]
        fields:
          - {name: longest, type: int32}
