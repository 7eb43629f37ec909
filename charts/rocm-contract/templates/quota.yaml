{{- $classes := list .Values.agent.priorityClassName .Values.operator.priorityClassName | compact | uniq }}
{{- if and .Values.priorityQuota $classes }}
# A cluster may keep a priority class for the namespaces that have a quota for it. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract" "operator") | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: {{ toJson $classes }}}]
{{- end }}
