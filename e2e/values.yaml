# What differs on the local cluster.
defaultToolchain:
  # The cluster has no route to Docker Hub.
  enabled: false
probe:
  vramLimit: 2Mi
  extraArgs: [--crossover-budget=1, --case-timeout=40]
drift:
  # A simulated GPU's speed is whatever the host can spare.
  slowdownPercent: 100
agent:
  pulse: 2
