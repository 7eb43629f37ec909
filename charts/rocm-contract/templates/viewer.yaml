# Kubernetes adds this to its roles view, edit and admin. Our resources are cluster-scoped, so it gives them only to
# someone who has one of those roles in every namespace. A namespace's own editor learns what `kubectl rocm explain`
# needs from the webhook, by a dry run. RocmImages are left out, since they name every namespace's images.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-viewer" "viewer") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [rocmcontract.io], resources: [rocmcontracts, rocmhistories, rocmreviews, rocmtoolchains, portabilitymatrices], verbs: [get, list, watch]}
