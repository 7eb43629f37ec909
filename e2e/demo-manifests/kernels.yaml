apiVersion: v1
kind: Pod
metadata: {name: kernels}
spec:
  restartPolicy: Never
  imagePullSecrets: [{name: registry}]
  containers:
    - name: train
      image: 10.200.0.1:5000/demo/kernels:gfx90a
      resources: {limits: {amd.com/gpu: 1}}
