# A team's base image. It is probed on one node of each platform, and stands for every image that holds the same ROCm.
apiVersion: rocmcontract.io/v1alpha1
kind: RocmToolchain
metadata:
  name: team-rocm-6.4
spec:
  image: registry.example.com/team/base:rocm6.4
  imagePullPolicy: Always
  imagePullSecrets: [{name: team-registry}]
  # Only for images that the operator cannot read.
  workloadImages: ["registry.example.com/team/*:rocm6.4*"]
  coverage: OnePerPlatform
