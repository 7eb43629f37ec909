{{/* Objects have fixed names: the resources that they serve are cluster-wide, so a cluster holds one install. */}}

{{/* Takes a component's name. */}}
{{- define "rocm-contract.selector" -}}
app.kubernetes.io/name: rocm-contract
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ NAME COMPONENT). */}}
{{- define "rocm-contract.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
labels:
  {{- include "rocm-contract.selector" (index . 2) | nindent 2 }}
  app.kubernetes.io/instance: {{ $root.Release.Name }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
{{- end }}

{{- define "rocm-contract.namespacedMetadata" -}}
namespace: {{ (index . 0).Release.Namespace }}
{{ include "rocm-contract.metadata" . }}
{{- end }}

{{/* Takes (list $ VALUES PROGRAM). */}}
{{- define "rocm-contract.image" -}}
{{- $root := index . 0 -}}
{{- $image := $root.Values.image -}}
image: {{ (index . 1).image | default (printf "%s/%s:%s" $image.registry (index . 2) ($image.tag | default $root.Chart.AppVersion)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* Takes (list $ VALUES). */}}
{{- define "rocm-contract.placement" -}}
{{- $values := index . 1 -}}
imagePullSecrets: {{ toJson (index . 0).Values.image.pullSecrets }}
nodeSelector: {{ toJson (merge (dict) ($values.nodeSelector | default dict) (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64")) }}
tolerations: {{ toJson $values.tolerations }}
priorityClassName: {{ $values.priorityClassName | quote }}
{{- end }}

{{/*
The user's affinity, with ours added to each required term. Ours names only the nodes to stay away from, so a new Node,
one that was created again and one that has lost its labels all get an agent.
*/}}
{{- define "rocm-contract.agentAffinity" -}}
{{- $ours := list
  (dict "key" "rocmcontract.io/no-gpu" "operator" "DoesNotExist")
  (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
  (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet")) -}}
{{- $affinity := deepCopy (.Values.agent.affinity | default dict) -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $terms := dig "nodeAffinity" $required "nodeSelectorTerms" (list) $affinity | default (list (dict)) -}}
{{- range $terms -}}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $ours) -}}
{{- end -}}
{{- $nodeAffinity := set ($affinity.nodeAffinity | default dict) $required (dict "nodeSelectorTerms" $terms) -}}
{{- toJson (set $affinity "nodeAffinity" $nodeAffinity) -}}
{{- end }}

{{/* Not empty if we write AMD's labels. AMD's GPU operator either writes them itself, or removes them over and over. */}}
{{- define "rocm-contract.writesAmdLabels" -}}
{{- $writes := .Values.operator.amdLabels -}}
{{- if kindIs "invalid" $writes -}}
{{- $writes = not (.Capabilities.APIVersions.Has "amd.com/v1alpha1/DeviceConfig") -}}
{{- end -}}
{{- if $writes }}yes{{ end -}}
{{- end }}

{{- define "rocm-contract.probes" -}}
readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5}
livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 15}
{{- end }}

{{- define "rocm-contract.restricted" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* CEL for the containers of a pod that can ask for a resource. */}}
{{- define "rocm-contract.containersOf" -}}
(dyn({{ . }}.spec.containers) + dyn({{ . }}.spec.?initContainers.orValue([])))
{{- end }}

{{/* CEL for whether a pod is behind our scheduling gate. */}}
{{- define "rocm-contract.isGated" -}}
{{ . }}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'rocmcontract.io/image')
{{- end }}

{{/* CEL for those of a pod's claims that are marked as ours, with commas between them. */}}
{{- define "rocm-contract.markOf" -}}
{{ . }}.metadata.?annotations[?'rocmcontract.io/gpu-claims'].orValue('')
{{- end }}
