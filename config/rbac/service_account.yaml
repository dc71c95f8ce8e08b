apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidelock-operator
  namespace: tidelock-system
