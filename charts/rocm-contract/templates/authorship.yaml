{{- $mayBeUnknown := not .Values.webhook.enabled }}
# The webhook and kubectl-rocm fill in a review's authorship. This refuses it unless it is true, with or without them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-authorship" "reviewer") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rocmcontract.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [rocmreviews]}
  matchConditions:
    - name: new-or-changed
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - {name: createdBy, expression: "object.spec.?authorship.?createdBy.orValue('')"}
    - {name: changedBy, expression: "object.spec.?authorship.?changedBy.orValue('')"}
    - {name: hasTime, expression: "object.spec.?authorship.?changedAt.hasValue()"}
    - {name: isUnknown, expression: "!has(object.spec.authorship)"}
  validations:
    # A revocation is never kept waiting for the operator.
    - expression: >-
        oldObject != null ||
        (variables.createdBy == request.userInfo.username && variables.changedBy == '' && !variables.hasTime) ||
        (variables.isUnknown && ({{ $mayBeUnknown }} || object.spec.decision == 'Revoked'))
      reason: Forbidden
      message: >-
        a new review must name its writer, and the operator has not filled that in; try again when it is running,
        or set spec.authorship to {createdBy: NAME}, with the name that kubectl auth whoami gives
    - expression: >-
        oldObject == null ||
        (variables.createdBy == oldObject.spec.?authorship.?createdBy.orValue('') &&
         variables.changedBy == request.userInfo.username && variables.hasTime) ||
        ({{ $mayBeUnknown }} && variables.isUnknown && !has(oldObject.spec.authorship))
      reason: Forbidden
      message: >-
        a changed review must keep spec.authorship.createdBy, and give changedAt and, as changedBy, the name that
        kubectl auth whoami gives
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract-authorship" "reviewer") | nindent 2 }}
spec: {policyName: rocm-contract-authorship, validationActions: [Deny]}
