# A namespace for sandboxes alone, and all that the server may do in it.
apiVersion: v1
kind: Namespace
metadata:
  name: reinsman-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# A sandbox needs no network: its proxy is reached through `kubectl exec`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reinsman-sandboxes
  namespace: reinsman-sandboxes
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reinsman
  namespace: reinsman-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reinsman
  namespace: reinsman-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: reinsman
subjects:
  - kind: ServiceAccount
    name: reinsman
    namespace: reinsman
