{{- range $component := list "agent" "operator" }}
{{- $name := print "rocm-contract-" $component }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ $name $component) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "rocm-contract.metadata" (list $ $name $component) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}]
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-agent" "agent") | nindent 2 }}
rules:
  # An admission policy confines the writes to the agent's own node.
  - {apiGroups: [rocmcontract.io], resources: [rocmcontracts], verbs: [list, watch, create, patch]}
  # Some clusters ask for delete of whoever changes an object's owner. The policy lets no agent delete one.
  - {apiGroups: [rocmcontract.io], resources: [rocmhistories], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [rocmcontract.io], resources: [rocmreviews], verbs: [list, watch]}
  # The Node's UID, for the contract's owner reference.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {{- if eq .Values.agent.api "dra" }}
  # An admission policy confines these writes too.
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-operator" "operator") | nindent 2 }}
rules:
  - {apiGroups: [rocmcontract.io], resources: [rocmcontracts, rocmreviews], verbs: [list, watch]}
  # That of a node which has no AMD GPU.
  - {apiGroups: [rocmcontract.io], resources: [rocmcontracts], verbs: [delete]}
  - {apiGroups: [rocmcontract.io], resources: [rocmtoolchains], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [rocmcontract.io], resources: [portabilitymatrices], verbs: [list, watch, create]}
  - {apiGroups: [rocmcontract.io], resources: [rocmcontracts/status, rocmreviews/status, rocmtoolchains/status, portabilitymatrices/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  # The condition RocmGpuFault.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # To hold a label that a running pod requires, and to judge a pod as it gets its node.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  # An admission policy confines this to the pods behind our scheduling gate.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [rocmcontract.io], resources: [rocmimages], verbs: [list, watch, create, patch, delete]}
  {{- if eq .Values.agent.api "dra" }}
  # To tell which of a new pod's claims are for our GPUs.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates, deviceclasses], verbs: [get]}
  {{- end }}
  # For the policy label.
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # The addresses that no image's name may lead to.
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  {{- if and .Values.webhook.enabled (not .Values.webhook.certManager) }}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], resourceNames: [rocm-contract], verbs: [get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract-operator" "operator") | nindent 2 }}
rules:
  # Probe pods.
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  # For helm test.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [rocm-contract-agent], verbs: [get]}
  # What has been read of each layer.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, update, patch, delete]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [rocm-contract], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [rocm-contract], verbs: [get, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract-operator" "operator") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rocm-contract-operator}
subjects: [{kind: ServiceAccount, name: rocm-contract-operator, namespace: {{ .Release.Namespace }}}]
---
# Bind this to the people who review.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-reviewer" "reviewer") | nindent 2 }}
rules:
  - {apiGroups: [rocmcontract.io], resources: [rocmcontracts, rocmreviews, rocmtoolchains, rocmimages, portabilitymatrices], verbs: [get, list, watch]}
  - {apiGroups: [rocmcontract.io], resources: [rocmreviews], verbs: [create, update, patch, delete]}
  - {apiGroups: [rocmcontract.io], resources: [rocmhistories], verbs: [get, list, watch]}
  # retest, acknowledge, cordon and uncordon set annotations.
  - {apiGroups: [rocmcontract.io], resources: [rocmcontracts], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list]}
  # To explain a workload.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list]}
