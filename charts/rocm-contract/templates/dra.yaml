{{- if eq .Values.agent.api "dra" }}
{{- if gt (int .Values.agent.replicas) 1 }}
{{- fail "agent.replicas is for the device plugin API. Under DRA, pods share a GPU by sharing its claim" }}
{{- end }}
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  {{- include "rocm-contract.metadata" (list $ "gpu.amd.com" "agent") | nindent 2 }}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.amd.com'"}
---
# RBAC alone would let any node's agent write any node's slices, of any driver.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-own-slices" "agent") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [resourceslices]}
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:rocm-contract-agent'
  variables:
    # No update can change a slice's driver, node or pool.
    - {name: spec, expression: "dyn(object == null ? oldObject : object).spec"}
  validations:
    - expression: >-
        variables.spec.driver == 'gpu.amd.com' &&
        variables.spec.?nodeName.orValue('') in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) &&
        (object == null || variables.spec.pool.name == variables.spec.nodeName)
      reason: Forbidden
      message: an agent may write only its own node's slices of gpu.amd.com
---
# The mark is what brings a pod with claims before the webhooks when its image changes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-marked-pods" "operator") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: was-marked
      expression: {{ print (include "rocm-contract.markOf" "oldObject") " != ''" | quote }}
  validations:
    - expression: >-
        {{ include "rocm-contract.markOf" "oldObject" }}.split(',').all(name,
        name in {{ include "rocm-contract.markOf" "object" }}.split(','))
      reason: Forbidden
      message: no claim may be taken out of the annotation rocmcontract.io/gpu-claims
{{- range $name, $component := dict "rocm-contract-own-slices" "agent" "rocm-contract-marked-pods" "operator" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "rocm-contract.metadata" (list $ $name $component) | nindent 2 }}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
{{- end }}
{{- end }}
