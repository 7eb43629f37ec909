apiVersion: v1
kind: Pod
metadata: {name: training}
spec:
  nodeSelector: {rocmcontract.io/gfx: gfx942}
  terminationGracePeriodSeconds: 1
  imagePullSecrets: [{name: registry}]
  containers:
    - name: train
      image: 10.200.0.1:5000/demo/train:1
      command: [hip-workload, --forever]
      resources: {limits: {amd.com/gpu: 1}}
