# For k0s. For any other kubelet that has a --root-dir, put that folder here.
agent:
  kubeletPath: /var/lib/k0s/kubelet
