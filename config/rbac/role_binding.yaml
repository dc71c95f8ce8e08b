apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tidelock-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidelock-operator}
subjects:
  - {kind: ServiceAccount, name: tidelock-operator, namespace: tidelock-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidelock-operator
  namespace: tidelock-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidelock-operator}
subjects:
  - {kind: ServiceAccount, name: tidelock-operator, namespace: tidelock-system}
