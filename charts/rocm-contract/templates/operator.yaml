{{- $operator := .Values.operator }}
{{- $certManager := and .Values.webhook.enabled .Values.webhook.certManager }}
{{- if and $operator.hostNetwork .Values.webhook.enabled (eq (int .Values.webhook.port) 10250) }}
{{- fail "with operator.hostNetwork, set webhook.port to a free port of the nodes, such as 9443: the kubelet has 10250" }}
{{- end }}
{{- if eq (int .Values.webhook.port) (int $operator.metricsPort) }}
{{- fail "webhook.port and operator.metricsPort must differ" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract-operator" "operator") | nindent 2 }}
spec:
  replicas: {{ $operator.replicas }}
  {{- if $operator.hostNetwork }}
  # A new replica may need the node, and so the ports, of an old one.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels: {{- include "rocm-contract.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rocm-contract.selector" "operator" | nindent 8 }}
    spec:
      serviceAccountName: rocm-contract-operator
      enableServiceLinks: false
      {{- if $operator.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "rocm-contract.placement" (list $ $operator) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rocm-contract.selector" "operator" | nindent 14 }}
      containers:
        - name: operator
          {{- include "rocm-contract.image" (list $ $operator "rocm-operator") | nindent 10 }}
          args:
            - --namespace={{ .Release.Namespace }}
            - --mode={{ .Values.mode }}
            {{- if gt (int .Values.reviews.required) 1 }}
            - --required-reviews={{ .Values.reviews.required }}
            {{- end }}
            - --unknown-images={{ .Values.unknownImages }}
            - --probe-concurrency={{ .Values.probe.concurrency }}
            - --probe-deadline={{ .Values.probe.deadline }}
            - --slowdown-percent={{ .Values.drift.slowdownPercent }}
            - --stale-after={{ .Values.drift.staleAfter }}
            - --listen=[::]:{{ $operator.metricsPort }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=[::]:{{ .Values.webhook.port }}
            {{- end }}
            {{- if $certManager }}
            - --certificate-dir=/certificate
            {{- end }}
            {{- if not .Values.images.inspect }}
            - --no-inspect-images
            {{- end }}
            - --registry-ca-dir=/registry-ca
            {{- range .Values.images.registries }}
            - {{ print "--registry=" (toJson .) | quote }}
            {{- end }}
            {{- range .Values.images.closedNetworks }}
            - {{ print "--closed-network=" . | quote }}
            {{- end }}
            {{- if not (include "rocm-contract.writesAmdLabels" .) }}
            - --no-amd-labels
            {{- end }}
            {{- with $operator.startupTaint }}
            - {{ print "--startup-taint=" . | quote }}
            {{- end }}
            {{- with .Values.defaultToolchain }}
            {{- if .enabled }}
            {{- $spec := dict "default" true "image" (.image | default "docker.io/rocm/dev-ubuntu-24.04:7.2.4-complete") }}
            - {{ print "--toolchain=" (toJson (dict "name" "default" "spec" $spec "createOnly" (not .image))) | quote }}
            {{- end }}
            {{- end }}
            {{- range $name, $spec := .Values.toolchains }}
            - {{ print "--toolchain=" (toJson (dict "name" $name "spec" $spec)) | quote }}
            {{- end }}
            {{- range .Values.probe.extraArgs }}
            - {{ print "--probe-arg=" . | quote }}
            {{- end }}
            {{- range $operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson $operator.env }}
          ports:
            - {name: metrics, containerPort: {{ $operator.metricsPort }}}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            {{- end }}
          {{- include "rocm-contract.probes" . | nindent 10 }}
          # The API server goes on calling a replica until it has heard that the replica is leaving.
          lifecycle: {preStop: {sleep: {seconds: 3}}}
          resources: {{ toJson $operator.resources }}
          {{- include "rocm-contract.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: registry-ca, mountPath: /registry-ca, readOnly: true}
            {{- if $certManager }}
            - {name: certificate, mountPath: /certificate, readOnly: true}
            {{- end }}
      volumes:
        - {name: registry-ca, configMap: {name: {{ quote .Values.images.caConfigMap }}, optional: true}}
        {{- if $certManager }}
        - {name: certificate, secret: {secretName: rocm-contract-tls}}
        {{- end }}
{{- if and $operator.disruptionBudget (gt (int $operator.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract-operator" "operator") | nindent 2 }}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rocm-contract.selector" "operator" | nindent 6 }}
{{- end }}
