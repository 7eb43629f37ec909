# With agent.api=dra: a pod on two GPUs that have proven bf16, have 128 GiB each, and are on one XGMI hive.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-large-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.amd.com
            count: 2
            selectors:
              - cel:
                  expression: >-
                    device.attributes["rocmcontract.io"].bf16 &&
                    device.capacity["gpu.amd.com"].memory.compareTo(quantity("128Gi")) >= 0
      constraints:
        - matchAttribute: rocmcontract.io/xgmiHive
---
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  resourceClaims:
    - {name: gpus, resourceClaimTemplateName: two-large-gpus}
  containers:
    - name: train
      image: docker.io/rocm/pytorch:latest
      command: [python3, -c, "import torch; print(torch.cuda.device_count())"]
      resources:
        claims: [{name: gpus}]
