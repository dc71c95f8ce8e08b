---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidelock-operator
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - tidelock.dev
  resources:
  - acknowledgements
  - attestationpolicies
  - streamclients
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - tidelock.dev
  resources:
  - acknowledgements/status
  - attestationpolicies/status
  - fleetstatuses/status
  - pipelineinstances/status
  - securenodes/status
  - streamclients/status
  - streampipelines/finalizers
  - streampipelines/status
  - streamrelays/finalizers
  - streamrelays/status
  verbs:
  - update
- apiGroups:
  - tidelock.dev
  resources:
  - fleetstatuses
  verbs:
  - create
  - get
- apiGroups:
  - tidelock.dev
  resources:
  - pipelineinstances
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - tidelock.dev
  resources:
  - securenodes
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - tidelock.dev
  resources:
  - streampipelines
  - streamrelays
  verbs:
  - get
  - list
  - patch
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidelock-operator
  namespace: tidelock-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - tidelock-fleet
  resources:
  - configmaps
  verbs:
  - get
  - update
- apiGroups:
  - ""
  resources:
  - configmaps
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resourceNames:
  - tidelock-fleet-key
  resources:
  - secrets
  verbs:
  - get
- apiGroups:
  - ""
  resourceNames:
  - tidelock-nats
  resources:
  - secrets
  verbs:
  - get
  - update
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
