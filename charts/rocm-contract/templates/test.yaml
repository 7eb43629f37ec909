apiVersion: v1
kind: Pod
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract-test" "test") | nindent 2 }}
  annotations: {helm.sh/hook: test}
spec:
  restartPolicy: Never
  serviceAccountName: rocm-contract-operator
  {{- include "rocm-contract.placement" (list $ .Values.operator) | nindent 2 }}
  containers:
    - name: check
      {{- include "rocm-contract.image" (list $ .Values.operator "rocm-operator") | nindent 6 }}
      args: [--check, --namespace={{ .Release.Namespace }}{{ if .Values.webhook.enabled }}, --check-webhook{{ end }}]
      {{- include "rocm-contract.restricted" . | nindent 6 }}
