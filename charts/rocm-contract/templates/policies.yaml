# RBAC alone would let any node's agent write any node's contract.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-own-node" "agent") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rocmcontract.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [rocmcontracts]}
      - {apiGroups: [rocmcontract.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [rocmhistories]}
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:rocm-contract-agent'
  validations:
    - expression: object != null && object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      reason: Forbidden
      message: an agent may write only its own node's contract and history
    - expression: >-
        object == null ||
        object.metadata.?annotations.orValue({}) == (oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}))
      reason: Forbidden
      message: an agent may not acknowledge its own drift, or uncordon a GPU
---
# An agent notes who asked for something from the end of the annotation that asks.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-signed-requests" "agent") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rocmcontract.io], apiVersions: ["*"], operations: [UPDATE], resources: [rocmcontracts]}
  variables:
    - {name: now, expression: "object.metadata.?annotations.orValue({})"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - expression: >-
        variables.now.all(key,
        !(key.startsWith('rocmcontract.io/cordon.') || (key.startsWith('rocmcontract.io/') && variables.now[key].contains(' by='))) ||
        (key in variables.before && variables.before[key] == variables.now[key]) ||
        variables.now[key].endsWith(' by=' + request.userInfo.username))
      reason: Forbidden
      message: a cordon, an uncordon and any request that names a user must end in " by=" and your own user name
---
# The probe resource brings idle GPUs, closed ones too, and the right to report on them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-probe-resource" "operator") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: >-
        request.namespace == '{{ .Release.Namespace }}' ||
        {{ include "rocm-contract.containersOf" "object" }}.all(c, !('rocmcontract.io/probe' in c.?resources.?limits.orValue({})))
      reason: Forbidden
      message: only pods in the namespace {{ .Release.Namespace }} may ask for rocmcontract.io/probe
---
# RBAC alone would let the operator change any pod. A pod that has a gate has no node, so it cannot be running.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-gated-pods" "operator") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: from-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:rocm-contract-operator'
  validations:
    {{- $mayChange := include "rocm-contract.isGated" "oldObject" }}
    {{- if eq .Values.agent.api "dra" }}
    {{- /* A pod that was not marked at its creation is marked before its claim is reserved, and so before it starts. */}}
    {{- $isBeingMarked := printf "%s != %s" (include "rocm-contract.markOf" "object") (include "rocm-contract.markOf" "oldObject") }}
    {{- $mayChange = printf "%s || (has(oldObject.spec.resourceClaims) && oldObject.status.phase == 'Pending' && %s)" $mayChange $isBeingMarked }}
    {{- end }}
    - expression: {{ quote $mayChange }}
      reason: Forbidden
      message: the operator may change only a pod that is behind its scheduling gate
{{- range $name, $component := dict "rocm-contract-own-node" "agent" "rocm-contract-signed-requests" "agent" "rocm-contract-gated-pods" "operator" "rocm-contract-probe-resource" "operator" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "rocm-contract.metadata" (list $ $name $component) | nindent 2 }}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
{{- end }}
