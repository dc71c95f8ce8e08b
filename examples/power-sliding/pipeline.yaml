# Each circuit's load over the last 15 minutes, every 5. The input has semicolons, decimal commas and local times.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: power-sliding
spec:
  sources:
    - name: meters
      text: {delimiter: ";", decimal: ","}
      time: {from: [Date, Time], format: "%d.%m.%Y %H:%M", zone: Europe/Berlin}
      fields:
        - {name: circuit, type: string}
        - {name: volts, type: float64}
        - {name: amps, type: float64}
  window: {size: 15m, every: 5m}
  steps:
    - map:
        watts: volts * amps
    - aggregate:
        by: [circuit]
        values:
          mean: avg(watts)
          peak: max(watts)
    - map:
        mean: int(round(mean))
        peak: int(round(peak))
