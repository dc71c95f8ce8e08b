# Each site finds its own machines' peaks. Two workers then share the models between them, and total each over all sites.
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: site-peaks
spec:
  sources:
    - name: readings
      time: {from: [at]}
      fields:
        - {name: machine, type: string}
        - {name: model, type: string}
        - {name: kw, type: int32}
  window: {size: 1m}
  steps:
    - aggregate:
        by: [model, machine]
        values: {peak: max(kw)}
  readBy: [fleet-total]
---
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata:
  name: fleet-total
spec:
  placement: {workers: 2}
  sources:
    - name: peaks
      pipeline: {name: site-peaks, by: [model]}
  window: {size: 1m}
  steps:
    - aggregate:
        by: [model]
        values: {machines: count(), kw: sum(peak), sites: countDistinct(node)}
