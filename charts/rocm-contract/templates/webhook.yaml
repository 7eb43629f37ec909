{{/* Takes (list $ PATH). caBundle is left to the operator or cert-manager, so that the chart renders the same every time. */}}
{{- define "rocm-contract.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: {{ if has (index . 1) (list "/pods" "/reservations") }}NoneOnDryRun{{ else }}None{{ end }}
timeoutSeconds: 5
clientConfig:
  service: {name: rocm-contract, namespace: {{ (index . 0).Release.Namespace }}, path: {{ index . 1 }}}
{{- end }}

{{/* Takes (list $ POLICY): the other namespaces that have that policy, by their label or else by the mode. */}}
{{- define "rocm-contract.namespaces" -}}
{{- $root := index . 0 -}}
{{- $enforcing := eq $root.Values.mode "enforce" -}}
{{- $isUsual := eq (index . 1) (ternary "enforce" "warn" $enforcing) -}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote $root.Release.Namespace }}]}
    - {key: rocmcontract.io/policy, operator: {{ ternary "NotIn" "In" $isUsual }}, values: [{{ ternary "warn" "enforce" $enforcing }}]}
{{- end }}

{{/* Takes (list $ POLICY). */}}
{{- define "rocm-contract.gpuPods" -}}
{{- $isDra := eq (index . 0).Values.agent.api "dra" -}}
rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
{{ include "rocm-contract.namespaces" . }}
matchConditions:
  - name: asks-for-an-amd-gpu
    expression: >-
      {{- if $isDra }}
      {{ include "rocm-contract.markOf" "object" }} != '' ||
      {{- end }}
      {{ include "rocm-contract.containersOf" "object" }}.exists(c, c.?resources.?limits.orValue({}).exists(name,
        name.matches('^amd[.]com/(gpu$|gfx|.*_nps)') && string(c.resources.limits[name]) != '0'))
  # Other updates, such as a finalizer's removal, must work with the operator down.
  - name: new-or-ungated-or-another-toolchain
    expression: >-
      oldObject == null ||
      {{- if $isDra }}
      {{ include "rocm-contract.markOf" "object" }} != {{ include "rocm-contract.markOf" "oldObject" }} ||
      {{- end }}
      ({{ include "rocm-contract.isGated" "oldObject" }} &&
       !{{ include "rocm-contract.isGated" "object" }}) ||
      {{ include "rocm-contract.containersOf" "object" }}.map(c, c.image) !=
      {{ include "rocm-contract.containersOf" "oldObject" }}.map(c, c.image) ||
      object.metadata.?labels[?'rocmcontract.io/toolchain'].orValue('') !=
      oldObject.metadata.?labels[?'rocmcontract.io/toolchain'].orValue('')
{{- end }}

{{/* Takes (list $ POLICY). A claim's allocation names its driver, so no other vendor's claim needs the operator. */}}
{{- define "rocm-contract.reservations" -}}
{{ include "rocm-contract.webhook" (list (index . 0) "/reservations") }}
rules:
  - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
{{ include "rocm-contract.namespaces" . }}
matchConditions:
  - name: has-an-amd-gpu
    expression: object.?status.?allocation.?devices.?results.orValue([]).exists(result, result.driver == 'gpu.amd.com')
  - name: gains-a-pod
    expression: object.?status.?reservedFor.orValue([]).exists(pod, !(pod in oldObject.?status.?reservedFor.orValue([])))
{{- end }}

{{- define "rocm-contract.webhookAnnotations" -}}
annotations:
  # AKS would rewrite each namespaceSelector, and the next upgrade would conflict with that.
  admissions.enforcer/disabled: "true"
  {{- if .Values.webhook.certManager }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/rocm-contract
  {{- end }}
{{- end }}

{{/* It sees only the dry run that `helm test` makes. It fails closed in every mode, which the others do not. */}}
{{- define "rocm-contract.testWebhook" -}}
{{ include "rocm-contract.webhook" (list . "/test") }}
failurePolicy: Fail
rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
namespaceSelector:
  matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
objectSelector:
  matchExpressions: [{key: rocmcontract.io/webhook-test, operator: Exists}]
{{- end }}

{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract" "operator") | nindent 2 }}
spec:
  selector: {{- include "rocm-contract.selector" "operator" | nindent 4 }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract" "operator") | nindent 2 }}
  {{- include "rocm-contract.webhookAnnotations" . | nindent 2 }}
webhooks:
  {{- if eq .Values.agent.api "dra" }}
  # Marks a pod whose claims are for our GPUs, so that the next sees it. It cannot tell whose they are when it is down.
  - name: claiming-pods.rocmcontract.io
    {{- include "rocm-contract.webhook" (list $ "/pods/claims") | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote .Release.Namespace }}]}]
    matchConditions:
      - {name: has-claims, expression: has(object.spec.resourceClaims)}
  {{- end }}
  - name: pods.rocmcontract.io
    {{- include "rocm-contract.webhook" (list $ "/pods") | nindent 4 }}
    failurePolicy: Fail
    # A later webhook may add a container or change an image.
    reinvocationPolicy: IfNeeded
    {{- include "rocm-contract.gpuPods" (list $ "enforce") | nindent 4 }}
  # The same where the policy is warn, and so nothing is refused, even with the operator down.
  - name: warned-pods.rocmcontract.io
    {{- include "rocm-contract.webhook" (list $ "/pods") | nindent 4 }}
    failurePolicy: Ignore
    {{- include "rocm-contract.gpuPods" (list $ "warn") | nindent 4 }}
  # Gives a recreated Node its labels back before its kubelet can kill the pods that require them. It refuses nothing.
  - name: nodes.rocmcontract.io
    {{- include "rocm-contract.webhook" (list $ "/nodes") | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes]}
  # Says who writes a review. It fails open, so that a revocation needs no operator.
  - name: new-reviews.rocmcontract.io
    {{- include "rocm-contract.webhook" (list $ "/reviews") | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - {apiGroups: [rocmcontract.io], apiVersions: ["*"], operations: [CREATE], resources: [rocmreviews]}
  # Says who changes one, and when. No admission policy can check a time, so this one fails closed.
  - name: changed-reviews.rocmcontract.io
    {{- include "rocm-contract.webhook" (list $ "/reviews") | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [rocmcontract.io], apiVersions: ["*"], operations: [UPDATE], resources: [rocmreviews]}
    matchConditions:
      - {name: another-spec, expression: "!has(object.spec) || object.spec != oldObject.spec"}
  - name: test.rocmcontract.io
    {{- include "rocm-contract.testWebhook" . | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "rocm-contract.metadata" (list $ "rocm-contract" "operator") | nindent 2 }}
  {{- include "rocm-contract.webhookAnnotations" . | nindent 2 }}
webhooks:
  # Checks the pod as it will be stored. A mutating webhook that was skipped is not called again, whatever later ones add.
  - name: final-pods.rocmcontract.io
    {{- include "rocm-contract.webhook" (list $ "/pods/final") | nindent 4 }}
    failurePolicy: Fail
    {{- include "rocm-contract.gpuPods" (list $ "enforce") | nindent 4 }}
  # Checks a pending pod as it gets its node. Nothing in a binding tells a GPU pod from another, so Fail would stop all scheduling.
  - name: bindings.rocmcontract.io
    {{- include "rocm-contract.webhook" (list $ "/bindings") | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
    {{- include "rocm-contract.namespaces" (list $ "enforce") | nindent 4 }}
  {{- if eq .Values.agent.api "dra" }}
  # Checks each pod for which a claim on our GPUs is reserved. No kubelet gives a claim's devices to any other.
  - name: reservations.rocmcontract.io
    failurePolicy: Fail
    {{- include "rocm-contract.reservations" (list $ "enforce") | nindent 4 }}
  # Where the policy is warn, it only keeps a new pod from joining a claim whose GPU has closed.
  - name: warned-reservations.rocmcontract.io
    failurePolicy: Ignore
    {{- include "rocm-contract.reservations" (list $ "warn") | nindent 4 }}
  {{- end }}
  - name: final-test.rocmcontract.io
    {{- include "rocm-contract.testWebhook" . | nindent 4 }}
---
{{- if .Values.webhook.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract" "operator") | nindent 2 }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract" "operator") | nindent 2 }}
spec:
  secretName: rocm-contract-tls
  commonName: rocm-operator
  dnsNames: [rocm-contract.{{ .Release.Namespace }}.svc]
  issuerRef: {name: rocm-contract}
  # The bundle changes before the mounted files do. With the same key, the new one vouches for the old certificate.
  privateKey: {rotationPolicy: Never}
{{- else }}
# Empty: the operator fills it, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract" "operator") | nindent 2 }}
{{- end }}
{{- end }}
