{{- if and .Values.webhook.enabled .Values.images.inspect }}
{{- $name := "rocm-contract-pull-secrets" }}
# RBAC cannot tell a pull secret from another Secret. With get alone, none can be listed or watched.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "rocm-contract.metadata" (list $ $name "operator") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- $namespaces := list "" }}
{{- if kindIs "slice" .Values.images.pullSecretNamespaces }}
{{- $namespaces = append .Values.images.pullSecretNamespaces .Release.Namespace | uniq }}
{{- end }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "rocm-contract.metadata" (list $ $name "operator") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: rocm-contract-operator, namespace: {{ $.Release.Namespace }}}]
{{- end }}
{{- end }}
