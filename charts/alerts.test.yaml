# For promtool: each alert fires on its cause, after any wait that it has, and resolves when the cause goes.
rule_files: [rocm-contract/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="IdentityChanged",change="6.10 -> 6.12",pod="x"}', values: 1+0x19 stale}
      - {series: 'rocm_contract_drift{node="a",reason="IdentityChanged",change="6.10 -> 6.12",pod="y"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmContractDrift
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, reason: IdentityChanged, change: "6.10 -> 6.12"}
            exp_annotations:
              summary: "a has drifted (IdentityChanged): 6.10 -> 6.12"
              description: Run "kubectl rocm explain node/a". Undo the change, approve the new combination, or accept it with "kubectl rocm acknowledge a".
      - {alertname: RocmContractDrift, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_gpus_failing{node="a",toolchain="host"}', values: 2+0x19 stale}
      - {series: 'rocm_contract_gpus_closed{node="a",reason="Failed"}', values: 2+0x19 stale}
    alert_rule_test:
      - alertname: RocmConformanceFailed
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, node: a, toolchain: host}
            exp_annotations:
              summary: "2 GPUs of a failed conformance under toolchain host"
              description: Run "kubectl rocm explain node/a". "kubectl rocm history a" lists the pods whose results are in doubt.
      - {alertname: RocmConformanceFailed, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_gpus_closed{node="a",reason="Unhealthy"}', values: 2+0x19 stale}
      - {series: 'rocm_contract_gpus_closed{node="b",reason="Unreviewed"}', values: 2+0x19 stale}
    alert_rule_test:
      - {alertname: RocmGpuUnhealthy, eval_time: 4m}
      - alertname: RocmGpuUnhealthy
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, node: a}
            exp_annotations:
              summary: "2 GPUs of a have a hardware fault"
              description: Run "kubectl rocm explain node/a" for the cause, and for the command that reopens the GPU after a repair.
      - {alertname: RocmGpuUnhealthy, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_combination_nodes{fingerprint="f",gfx="gfx942",toolchain="host",verdict="Unreviewed"}', values: 3+0x19 stale}
      - {series: 'rocm_combination_nodes{fingerprint="g",gfx="gfx90a",toolchain="host",verdict="Approved"}', values: 3+0x19 stale}
    alert_rule_test:
      - {alertname: RocmCombinationUnreviewed, eval_time: 14m}
      - alertname: RocmCombinationUnreviewed
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, fingerprint: f, gfx: gfx942, toolchain: host}
            exp_annotations:
              summary: "f (gfx942, toolchain host) passes on 3 nodes and is not approved"
              description: Read the evidence with "kubectl rocm approve f --reason TEXT --expires WHEN --dry-run", then approve or revoke it.
      - {alertname: RocmCombinationUnreviewed, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_review_remaining_seconds{fingerprint="f"}', values: 900000+0x9 86400+0x9 9000000+0x9}
      - {series: 'rocm_review_remaining_seconds{fingerprint="far"}', values: 9000000+0x9 900000+0x19}
      - {series: 'rocm_review_remaining_seconds{fingerprint="canary"}', values: 86400-60x29}
    alert_rule_test:
      - alertname: RocmReviewExpiring
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, fingerprint: f}
            exp_annotations:
              summary: "The approval of f ends in 1d 0h 0m 0s"
              description: Its GPUs will close to new pods. Renew it with "kubectl rocm approve f --reason TEXT --expires WHEN".
      - {alertname: RocmReviewExpiring, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="DeferredErrors",change="0000:05:00.0: sound -> deferred errors: 3"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmGpuDeferredErrors
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, change: "0000:05:00.0: sound -> deferred errors: 3"}
            exp_annotations:
              summary: "A GPU of a has poisoned memory: 0000:05:00.0: sound -> deferred errors: 3"
              description: A job that reads it will fail. Cordon the GPU if the count rises. See "kubectl rocm history a".
      - {alertname: RocmContractDrift, eval_time: 18m}
      - {alertname: RocmGpuDeferredErrors, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="BadPages",change="0000:05:00.0: sound -> bad pages: 6"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmGpuBadPages
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, change: "0000:05:00.0: sound -> bad pages: 6"}
            exp_annotations:
              summary: "A GPU of a has bad pages of VRAM: 0000:05:00.0: sound -> bad pages: 6"
              description: Retired pages do no harm. A count that rises means that the memory is wearing out. See "kubectl rocm history a".
      - {alertname: RocmContractDrift, eval_time: 18m}
      - {alertname: RocmGpuBadPages, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="CorrectedErrors",change="0000:05:00.0: sound -> corrected errors: 10000 or more"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmGpuCorrectedErrors
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, change: "0000:05:00.0: sound -> corrected errors: 10000 or more"}
            exp_annotations:
              summary: "A GPU of a corrects many errors: 0000:05:00.0: sound -> corrected errors: 10000 or more"
              description: Its results are right so far. Cordon it and soak it when its job ends. See "kubectl rocm history a".
      - {alertname: RocmContractDrift, eval_time: 18m}
      - {alertname: RocmGpuCorrectedErrors, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="PcieDegraded",change="0000:05:00.0: sound -> PCIe link at x1 of x16"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmGpuPcieDegraded
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, change: "0000:05:00.0: sound -> PCIe link at x1 of x16"}
            exp_annotations:
              summary: "A GPU of a has a narrow or slow PCIe link: 0000:05:00.0: sound -> PCIe link at x1 of x16"
              description: Jobs are slower. Have the card and its riser reseated. See "kubectl rocm history a".
      - {alertname: RocmContractDrift, eval_time: 18m}
      - {alertname: RocmGpuPcieDegraded, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="PcieErrors",change="0000:05:00.0: sound -> uncorrected PCIe errors: 2"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmGpuPcieErrors
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, change: "0000:05:00.0: sound -> uncorrected PCIe errors: 2"}
            exp_annotations:
              summary: "A GPU of a has PCIe errors: 0000:05:00.0: sound -> uncorrected PCIe errors: 2"
              description: The GPU may fall off the bus. Have the card and its riser reseated. See "kubectl rocm history a".
      - {alertname: RocmContractDrift, eval_time: 18m}
      - {alertname: RocmGpuPcieErrors, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="XgmiDegraded",change="0000:05:00.0: sound -> XGMI links down: 1"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmGpuXgmiDegraded
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, change: "0000:05:00.0: sound -> XGMI links down: 1"}
            exp_annotations:
              summary: "A GPU of a lacks XGMI links: 0000:05:00.0: sound -> XGMI links down: 1"
              description: Jobs that span GPUs are slower. Reboot the node, then have the bridge or baseboard checked. See "kubectl rocm history a".
      - {alertname: RocmContractDrift, eval_time: 18m}
      - {alertname: RocmGpuXgmiDegraded, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="GpuReset",change="0000:05:00.0: sound -> resets: 1"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmGpuReset
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, change: "0000:05:00.0: sound -> resets: 1"}
            exp_annotations:
              summary: "A GPU of a has been reset: 0000:05:00.0: sound -> resets: 1"
              description: Jobs on it were lost. Test it, and cordon it if that happens under other jobs too. See "kubectl rocm history a".
      - {alertname: RocmContractDrift, eval_time: 18m}
      - {alertname: RocmGpuReset, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_drift{node="a",reason="Throttled",change="0000:05:00.0: sound -> slowed down by heat"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmGpuThrottled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, change: "0000:05:00.0: sound -> slowed down by heat"}
            exp_annotations:
              summary: "A GPU of a is too hot: 0000:05:00.0: sound -> slowed down by heat"
              description: Jobs are slower. Check the fans, the airflow and the coolant. See "kubectl rocm history a".
      - {alertname: RocmContractDrift, eval_time: 18m}
      - {alertname: RocmGpuThrottled, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_agent_gpu_offered{node="a",gpu="0000:05:00.0",verdict="Untested"}', values: 0+0x69 stale}
      - {series: 'rocm_agent_gpu_offered{node="a",gpu="0000:25:00.0",verdict="Untested"}', values: 1+0x69 stale}
      - {series: 'rocm_agent_gpu_offered{node="b",gpu="0000:05:00.0",verdict="Unreviewed"}', values: 0+0x69 stale}
    alert_rule_test:
      - {alertname: RocmGpuUntested, eval_time: 59m}
      - alertname: RocmGpuUntested
        eval_time: 68m
        exp_alerts:
          - exp_labels: {severity: warning, node: a}
            exp_annotations:
              summary: "2 GPUs of a have had no test for an hour"
              description: Run "kubectl rocm explain node/a" for what keeps the test from running.
      - {alertname: RocmGpuUntested, eval_time: 72m}
  - interval: 1m
    input_series:
      - {series: 'rocm_operator_gated_pods{reason="refused"}', values: 2+0x19 0+0x9}
      - {series: 'rocm_operator_gated_pods{reason="reading"}', values: 5+0x9 0+0x19}
      - {series: rocm_operator_stranded_pods, values: 3+0x19 0+0x9}
    alert_rule_test:
      - {alertname: RocmPodsWaiting, eval_time: 14m}
      - alertname: RocmPodsWaiting
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, reason: refused}
            exp_annotations:
              summary: "2 GPU pods wait on rocm-contract (refused)"
              description: Find them with "kubectl get pods -A --field-selector status.phase=Pending", and run "kubectl rocm explain pod/NAME".
          - exp_labels: {severity: warning, reason: stranded}
            exp_annotations:
              summary: "3 GPU pods wait on rocm-contract (stranded)"
              description: Find them with "kubectl get pods -A --field-selector status.phase=Pending", and run "kubectl rocm explain pod/NAME".
      - {alertname: RocmPodsWaiting, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_pods_on_revoked{node="a"}', values: 2+0x19 stale}
    alert_rule_test:
      - alertname: RocmPodsOnRevokedCombination
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, node: a}
            exp_annotations:
              summary: "2 pods on a still run on a revoked combination"
              description: List them with "kubectl get pods -A --field-selector spec.nodeName=a", and decide whether their results can be trusted.
      - {alertname: RocmPodsOnRevokedCombination, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_gpus{node="a"}', values: 8+0x29}
      - {series: 'rocm_agent_ready{node="a"}', values: 1 0+0x4 stale _x13 1+0x9}
    alert_rule_test:
      - {alertname: RocmAgentAbsent, eval_time: 9m}
      - alertname: RocmAgentAbsent
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, node: a}
            exp_annotations:
              summary: "a has GPUs and no ready agent"
              description: Read the log of the agent on a. Its /readyz says what it is waiting for.
      - {alertname: RocmAgentAbsent, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_operator_leader{pod="x"}', values: 1 0+0x4 stale _x13 1+0x9}
    alert_rule_test:
      - {alertname: RocmOperatorAbsent, eval_time: 4m}
      - alertname: RocmOperatorAbsent
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No rocm-contract operator is leading"
              description: Read the log of the operator. The per-GPU gate still works, but new GPU pods are refused while no replica is ready.
      - {alertname: RocmOperatorAbsent, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_gpus_closed{node="a",reason="Failed"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmConformanceFailed
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, node: a}
            exp_annotations:
              summary: "1 GPUs of a failed conformance"
              description: Run "kubectl rocm explain node/a". "kubectl rocm history a" lists the pods whose results are in doubt.
      - {alertname: RocmConformanceFailed, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_contract_problem{node="a",reason="ProbeFailing"}', values: 1+0x19 stale}
    alert_rule_test:
      - alertname: RocmNodeProblem
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, reason: ProbeFailing}
            exp_annotations:
              summary: "The agent of a reports ProbeFailing"
              description: Run "kubectl rocm explain node/a" for what its agent says. Until that is mended, a faulty GPU there may go unnoticed.
      - {alertname: RocmNodeProblem, eval_time: 22m}
  - interval: 1m
    input_series:
      - {series: 'rocm_operator_watch_up{watch="reviews",pod="x"}', values: 0+0x19 1+0x9}
      - {series: 'rocm_operator_watch_up{watch="reviews",pod="y"}', values: 1+0x29}
    alert_rule_test:
      - alertname: RocmOperatorWatchFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, watch: reviews}
            exp_annotations:
              summary: "An operator replica hears of no change to reviews"
              description: Read the log of the operator, and check its RBAC and its way to the API server. It writes nothing meanwhile, and may refuse GPU pods.
      - {alertname: RocmOperatorWatchFailing, eval_time: 22m}
