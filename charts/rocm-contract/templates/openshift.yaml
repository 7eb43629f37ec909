{{- /* OpenShift admits a pod by these. Elsewhere they name nothing, so they are always there, also under helm template. */}}
{{- range $component, $constraints := dict "agent" "privileged" "operator" "nonroot-v2" }}
{{- $name := print "rocm-contract-" $component "-scc" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ $name $component) | nindent 2 }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ $constraints }}], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ $name $component) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: rocm-contract-{{ $component }}, namespace: {{ $.Release.Namespace }}}
  {{- if eq $component "operator" }}
  # Probe pods.
  - {kind: ServiceAccount, name: default, namespace: {{ $.Release.Namespace }}}
  {{- end }}
{{- end }}
