{{- $enabled := .Values.monitoring.enabled }}
{{- if kindIs "invalid" $enabled }}
{{- $kinds := .Capabilities.APIVersions }}
{{- $enabled = and ($kinds.Has "monitoring.coreos.com/v1/PrometheusRule") ($kinds.Has "monitoring.coreos.com/v1/PodMonitor") }}
{{- end }}
{{- if $enabled }}
{{- $labels := merge (dict "app.kubernetes.io/name" "rocm-contract") .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: rocm-contract, namespace: {{ .Release.Namespace }}, labels: {{ toJson $labels }}}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- if contains "://" .Values.monitoring.docsUrl }}
{{- range (first $alerts.groups).rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s/alerts.md#%s" (trimSuffix "/" $.Values.monitoring.docsUrl) (lower .alert)) }}
{{- end }}
{{- end }}
spec: {{- toYaml $alerts | nindent 2 }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: rocm-contract, namespace: {{ .Release.Namespace }}, labels: {{ toJson $labels }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: rocm-contract}
  # The operator's node label names the node that a series is about, not the one that the operator runs on.
  podMetricsEndpoints: [{port: metrics, honorLabels: true}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rocm-contract-dashboard, namespace: {{ .Release.Namespace }}, labels: {{ toJson (merge (dict "grafana_dashboard" "1") $labels) }}}
data:
  rocm-contract.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
