# Beside AMD's GPU operator, whose DeviceConfig must have enableDevicePlugin: false and enableNodeLabeller: true.
# helm install finds that operator by itself. This is for a tool that renders the chart without asking the cluster.
operator:
  amdLabels: false
