apiVersion: v1
kind: Pod
metadata:
  name: mislabelled
  labels: {rocmcontract.io/toolchain: rocm-6.3}
spec:
  restartPolicy: Never
  imagePullSecrets: [{name: registry}]
  containers:
    - name: train
      image: 10.200.0.1:5000/demo/train:old
      resources: {limits: {amd.com/gpu: 1}}
