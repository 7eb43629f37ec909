groups:
  - name: rocm-contract
    rules:
      - alert: RocmContractDrift
        expr: max by (node, reason, change) (rocm_contract_drift{reason!~"DeferredErrors|BadPages|CorrectedErrors|PcieDegraded|PcieErrors|XgmiDegraded|GpuReset|Throttled"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has drifted ({{ $labels.reason }}): {{ $labels.change }}"
          description: Run "kubectl rocm explain node/{{ $labels.node }}". Undo the change, approve the new combination, or accept it with "kubectl rocm acknowledge {{ $labels.node }}".
      - alert: RocmConformanceFailed
        # A GPU that once computed wrong answers stays Failed, even when its latest test passes.
        expr: >-
          max by (node, toolchain) (rocm_contract_gpus_failing) > 0
          or on (node) max by (node) (rocm_contract_gpus_closed{reason="Failed"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} GPUs of {{ $labels.node }} failed conformance{{ with $labels.toolchain }} under toolchain {{ . }}{{ end }}"
          description: Run "kubectl rocm explain node/{{ $labels.node }}". "kubectl rocm history {{ $labels.node }}" lists the pods whose results are in doubt.
      - alert: RocmGpuUnhealthy
        expr: max by (node) (rocm_contract_gpus_closed{reason="Unhealthy"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} GPUs of {{ $labels.node }} have a hardware fault"
          description: Run "kubectl rocm explain node/{{ $labels.node }}" for the cause, and for the command that reopens the GPU after a repair.
      - alert: RocmGpuDeferredErrors
        expr: max by (node, change) (rocm_contract_drift{reason="DeferredErrors"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} has poisoned memory: {{ $labels.change }}"
          description: A job that reads it will fail. Cordon the GPU if the count rises. See "kubectl rocm history {{ $labels.node }}".
      - alert: RocmGpuBadPages
        expr: max by (node, change) (rocm_contract_drift{reason="BadPages"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} has bad pages of VRAM: {{ $labels.change }}"
          description: Retired pages do no harm. A count that rises means that the memory is wearing out. See "kubectl rocm history {{ $labels.node }}".
      - alert: RocmGpuCorrectedErrors
        expr: max by (node, change) (rocm_contract_drift{reason="CorrectedErrors"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} corrects many errors: {{ $labels.change }}"
          description: Its results are right so far. Cordon it and soak it when its job ends. See "kubectl rocm history {{ $labels.node }}".
      - alert: RocmGpuPcieDegraded
        expr: max by (node, change) (rocm_contract_drift{reason="PcieDegraded"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} has a narrow or slow PCIe link: {{ $labels.change }}"
          description: Jobs are slower. Have the card and its riser reseated. See "kubectl rocm history {{ $labels.node }}".
      - alert: RocmGpuPcieErrors
        expr: max by (node, change) (rocm_contract_drift{reason="PcieErrors"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} has PCIe errors: {{ $labels.change }}"
          description: The GPU may fall off the bus. Have the card and its riser reseated. See "kubectl rocm history {{ $labels.node }}".
      - alert: RocmGpuXgmiDegraded
        expr: max by (node, change) (rocm_contract_drift{reason="XgmiDegraded"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} lacks XGMI links: {{ $labels.change }}"
          description: Jobs that span GPUs are slower. Reboot the node, then have the bridge or baseboard checked. See "kubectl rocm history {{ $labels.node }}".
      - alert: RocmGpuReset
        expr: max by (node, change) (rocm_contract_drift{reason="GpuReset"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} has been reset: {{ $labels.change }}"
          description: Jobs on it were lost. Test it, and cordon it if that happens under other jobs too. See "kubectl rocm history {{ $labels.node }}".
      - alert: RocmGpuThrottled
        expr: max by (node, change) (rocm_contract_drift{reason="Throttled"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} is too hot: {{ $labels.change }}"
          description: Jobs are slower. Check the fans, the airflow and the coolant. See "kubectl rocm history {{ $labels.node }}".
      - alert: RocmGpuUntested
        # The agent's metric has the verdict in audit mode too.
        expr: count by (node) (max by (node, gpu) (rocm_agent_gpu_offered{verdict="Untested"})) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} GPUs of {{ $labels.node }} have had no test for an hour"
          description: Run "kubectl rocm explain node/{{ $labels.node }}" for what keeps the test from running.
      - alert: RocmPodsWaiting
        expr: >-
          max by (reason) (rocm_operator_gated_pods) > 0
          or label_replace(max(rocm_operator_stranded_pods) > 0, "reason", "stranded", "", "")
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} GPU pods wait on rocm-contract ({{ $labels.reason }})"
          description: Find them with "kubectl get pods -A --field-selector status.phase=Pending", and run "kubectl rocm explain pod/NAME".
      - alert: RocmNodeProblem
        expr: max by (node, reason) (rocm_contract_problem) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.node }} reports {{ $labels.reason }}"
          description: Run "kubectl rocm explain node/{{ $labels.node }}" for what its agent says. Until that is mended, a faulty GPU there may go unnoticed.
      - alert: RocmCombinationUnreviewed
        expr: max by (fingerprint, gfx, toolchain) (rocm_combination_nodes{verdict=~"Unreviewed|Expired"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.fingerprint }} ({{ $labels.gfx }}, toolchain {{ $labels.toolchain }}) passes on {{ $value }} nodes and is not approved"
          description: Read the evidence with "kubectl rocm approve {{ $labels.fingerprint }} --reason TEXT --expires WHEN --dry-run", then approve or revoke it.
      - alert: RocmReviewExpiring
        # Within the last week, and the last third of an approval that was short from the start.
        expr: >-
          max by (fingerprint) (rocm_review_remaining_seconds) < 7 * 24 * 3600
          < max by (fingerprint) (max_over_time(rocm_review_remaining_seconds[14d])) / 3
        labels: {severity: warning}
        annotations:
          summary: "The approval of {{ $labels.fingerprint }} ends in {{ $value | humanizeDuration }}"
          description: Its GPUs will close to new pods. Renew it with "kubectl rocm approve {{ $labels.fingerprint }} --reason TEXT --expires WHEN".
      - alert: RocmPodsOnRevokedCombination
        expr: max by (node) (rocm_contract_pods_on_revoked) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} pods on {{ $labels.node }} still run on a revoked combination"
          description: List them with "kubectl get pods -A --field-selector spec.nodeName={{ $labels.node }}", and decide whether their results can be trusted.
      - alert: RocmAgentAbsent
        expr: max by (node) (rocm_contract_gpus) unless on (node) rocm_agent_ready == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} has GPUs and no ready agent"
          description: Read the log of the agent on {{ $labels.node }}. Its /readyz says what it is waiting for.
      - alert: RocmOperatorAbsent
        expr: absent(rocm_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No rocm-contract operator is leading
          description: Read the log of the operator. The per-GPU gate still works, but new GPU pods are refused while no replica is ready.
      - alert: RocmOperatorWatchFailing
        expr: min by (watch) (rocm_operator_watch_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "An operator replica hears of no change to {{ $labels.watch }}"
          description: Read the log of the operator, and check its RBAC and its way to the API server. It writes nothing meanwhile, and may refuse GPU pods.
