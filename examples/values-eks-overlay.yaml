# For a control plane that reaches nodes and not pods, such as that of EKS with Calico's or Cilium's overlay network.
# Both ports must be free on the nodes, and the control plane must be allowed to reach the webhook's.
operator:
  hostNetwork: true
  metricsPort: 9480
webhook:
  port: 9443
