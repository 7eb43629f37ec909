{{- $agent := .Values.agent }}
{{- $isDra := eq $agent.api "dra" }}
{{- /* A node that has left DRA must still see its claims to their end, and no value says that it has. */}}
{{- $mayHaveClaims := or $isDra (.Capabilities.APIVersions.Has "resource.k8s.io/v1/ResourceClaim") }}
{{- /* A mount of /run/cdi would go with that folder, if someone removed it. */}}
{{- $cdi := ternary "/run" "/run/cdi" $isDra }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "rocm-contract.namespacedMetadata" (list $ "rocm-contract-agent" "agent") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "rocm-contract.selector" "agent" | nindent 6 }}
  # With two plugins for one resource, the older one's exit can zero it. So there is no surge.
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}
  template:
    metadata:
      labels: {{- include "rocm-contract.selector" "agent" | nindent 8 }}
    spec:
      serviceAccountName: rocm-contract-agent
      enableServiceLinks: false
      # So that the pause container reaps the workers of a probe that was stopped.
      shareProcessNamespace: true
      {{- include "rocm-contract.placement" (list $ $agent) | nindent 6 }}
      affinity: {{ include "rocm-contract.agentAffinity" . }}
      containers:
        - name: agent
          {{- include "rocm-contract.image" (list $ $agent "rocm-device-plugin") | nindent 10 }}
          args:
            - --mode={{ .Values.mode }}
            {{- if gt (int .Values.reviews.required) 1 }}
            - --required-reviews={{ .Values.reviews.required }}
            {{- end }}
            {{- if $isDra }}
            - --api=dra
            {{- end }}
            - --host-root=/host
            - --kubelet-dir=/device-plugins
            - --kubelet-root-mount=/kubelet
            {{- if and $mayHaveClaims (ne $agent.kubeletPath "/var/lib/kubelet") }}
            - {{ print "--kubelet-root=" $agent.kubeletPath | quote }}
            {{- end }}
            - {{ print "--state-dir=" $agent.stateDir | quote }}
            - --listen=[::]:8080
            - --resource-naming-strategy={{ $agent.resourceNamingStrategy }}
            - --replicas={{ $agent.replicas }}
            - --pulse={{ $agent.pulse }}
            - --retest-interval={{ .Values.probe.retestInterval }}
            {{- if not (kindIs "invalid" .Values.probe.withhold) }}
            - --withhold={{ .Values.probe.withhold }}
            {{- end }}
            {{- with .Values.probe.vramLimit }}
            - --vram-limit={{ kindIs "string" . | ternary . (int64 .) }}
            {{- end }}
            {{- if not (kindIs "invalid" $agent.deviceLimit) }}
            - --device-limit={{ $agent.deviceLimit }}
            {{- end }}
            {{- with $agent.rocmPath }}
            - {{ print "--rocm-path=" . | quote }}
            {{- end }}
            {{- if $agent.cdi }}
            - --cdi-dir=/run/cdi
            {{- end }}
            {{- range $agent.include }}
            - {{ print "--include=" . | quote }}
            {{- end }}
            {{- range $agent.exclude }}
            - {{ print "--exclude=" . | quote }}
            {{- end }}
            {{- range .Values.probe.extraArgs }}
            - {{ print "--probe-arg=" . | quote }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- range $agent.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: metrics, containerPort: 8080}]
          {{- include "rocm-contract.probes" . | nindent 10 }}
          resources: {{ toJson $agent.resources }}
          securityContext:
            # KFD shows a GPU only to a process whose device cgroup allows it, and nothing less than this opens that cgroup.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            # sysfs, the device files and the node's ROCm, none of which need exist when the pod starts.
            - {name: root, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            # Evidence and reviews, so that a restart needs neither a probe nor the API server.
            - {name: state, mountPath: {{ print "/host" $agent.stateDir | quote }}}
            {{- if $mayHaveClaims }}
            # The kubelet's record of claims, and the sockets of DRA drivers.
            - {name: kubelet, mountPath: /kubelet, readOnly: true, mountPropagation: HostToContainer}
            - {name: plugins-registry, mountPath: /kubelet/plugins_registry}
            {{- end }}
            # The kubelet's socket and ours.
            - {name: device-plugins, mountPath: /device-plugins}
            # Which GPUs pods hold.
            - {name: pod-resources, mountPath: /kubelet/pod-resources, readOnly: true}
            {{- if or $agent.cdi $mayHaveClaims }}
            - {name: cdi, mountPath: /host{{ $cdi }}{{ if $isDra }}, mountPropagation: HostToContainer{{ end }}}
            {{- end }}
      volumes:
        - {name: root, hostPath: {path: /}}
        - {name: state, hostPath: {path: {{ quote $agent.stateDir }}, type: DirectoryOrCreate}}
        - {name: device-plugins, hostPath: {path: {{ quote $agent.devicePluginPath }}, type: Directory}}
        - {name: pod-resources, hostPath: {path: {{ print $agent.kubeletPath "/pod-resources" | quote }}, type: Directory}}
        {{- if $mayHaveClaims }}
        - {name: kubelet, hostPath: {path: {{ quote $agent.kubeletPath }}, type: Directory}}
        - {name: plugins-registry, hostPath: {path: {{ print $agent.kubeletPath "/plugins_registry" | quote }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- if or $agent.cdi $mayHaveClaims }}
        - {name: cdi, hostPath: {path: {{ $cdi }}, type: DirectoryOrCreate}}
        {{- end }}
