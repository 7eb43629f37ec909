# Kueue chooses a flavor from a Job's template, which lacks the affinity that we add to its pods.
# So each flavor names a gfx target, and each Job names the target that it is approved for.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: gfx942}
spec:
  nodeLabels: {rocmcontract.io/gfx: gfx942}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: gfx90a}
spec:
  nodeLabels: {rocmcontract.io/gfx: gfx90a}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: gpus}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [amd.com/gpu]
      flavors:
        - {name: gfx942, resources: [{name: amd.com/gpu, nominalQuota: 16}]}
        - {name: gfx90a, resources: [{name: amd.com/gpu, nominalQuota: 8}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus}
spec: {clusterQueue: gpus}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  suspend: true
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {rocmcontract.io/gfx: gfx942}
      containers:
        - name: train
          image: docker.io/rocm/dev-ubuntu-24.04:7.2.4-complete
          command: [rocminfo]
          resources:
            limits: {amd.com/gpu: 1}
