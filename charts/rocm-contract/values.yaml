# enforce, or audit: report and warn, but close nothing except broken hardware.
mode: enforce
# What becomes of a GPU container whose ROCm is no declared toolchain's: deny or warn.
unknownImages: deny
# Install a ResourceQuota that lets our namespace use the system priority classes. GKE creates no such pod without one.
priorityQuota: true

reviews:
  # How many distinct people must approve a combination. One revocation is always enough.
  required: 1

images:
  # Read each GPU pod's image from its registry. Without this, pods go by the names that toolchains list.
  inspect: true
  # The namespaces whose pull secrets the operator may get by name, beside its own. null means all.
  pullSecretNamespaces: null
  # A ConfigMap in our namespace with the certificates of private registries' authorities. It need not exist.
  caConfigMap: rocm-contract-registry-ca
  # Registries inside the cluster, without TLS or with mirrors, as {host: …, plainHttp: false, mirrors: […]}.
  registries: []
  # Networks that no other image's name may lead to, beside loopback, link-local and Service addresses.
  closedNetworks: []

image:
  # Where you pushed rocm-device-plugin and rocm-operator.
  registry: localhost
  # Empty means the chart's appVersion.
  tag: ""
  # The pull policy of both.
  pullPolicy: IfNotPresent
  # Pull secrets for both, as {name: …}.
  pullSecrets: []

defaultToolchain:
  # Probe a ROCm image on every node, so that a node with only a driver can be qualified.
  enabled: true
  # Empty means the chart's pinned image at the first install, which upgrades then leave as it is.
  image: ""
# Further RocmToolchain specs, by name. The operator creates, updates and deletes them.
toolchains: {}

probe:
  # The most probe pods in the cluster at once.
  concurrency: 10
  # How long a probe pod may take, its image's pull included.
  deadline: 1h
  # Test idle GPUs again when their evidence is this old. 0s means never.
  retestInterval: 168h
  # How many untested physical GPUs a full node keeps from new pods until they are probed. null means 1, and 0 in audit mode.
  withhold: null
  # The most VRAM to test on each GPU, such as 4Gi. null means all that is free.
  vramLimit: null
  # Further arguments for rocm-probe qualify.
  extraArgs: []

drift:
  # A GPU this much slower than before, or than its peers, has drifted. 100 means never.
  slowdownPercent: 12
  # Evidence older than this has drifted. 0s means never.
  staleAfter: 720h

agent:
  # A whole image reference, in place of image.registry and image.tag.
  image: ""
  # How pods get GPUs: device-plugin (resources such as amd.com/gpu), or dra (resource claims, from Kubernetes 1.34).
  api: device-plugin
  # The kubelet's --root-dir, which holds pod-resources/.
  kubeletPath: /var/lib/kubelet
  # The node's folder for device plugins' sockets. It does not move with --root-dir, so change it only for a kubelet that runs in a container.
  devicePluginPath: /var/lib/kubelet/device-plugins
  # The node's folder for evidence and records.
  stateDir: /var/lib/rocm-contract
  # The node's ROCm install, where it is not in a usual place.
  rocmPath: ""
  # single (amd.com/gpu), mixed (by partition mode) or gfx (by target).
  resourceNamingStrategy: single
  # Serve only these GPUs: PCI addresses, gfx targets, integrated or discrete.
  include: []
  # Do not serve these GPUs.
  exclude: []
  # Serve at most this many devices on a node. null means all.
  deviceLimit: null
  # Offer each GPU this many times, so that pods share it.
  replicas: 1
  # Also hand GPUs over through CDI, for runtimes that have it.
  cdi: false
  # Seconds between health checks.
  pulse: 10
  # Further arguments for rocm-device-plugin.
  extraArgs: []
  # Environment, such as HSA_OVERRIDE_GFX_VERSION for the node's own install.
  env: []
  # Nodes to run on, beside linux and amd64.
  nodeSelector: {}
  # The agent's affinity. The chart adds to it, to keep the agent off virtual nodes and nodes that have no AMD GPU.
  affinity: {}
  # The agent must run on GPU nodes, however they are tainted.
  tolerations: [{operator: Exists}]
  # On a node with ROCm the probe is the agent's child, so a memory limit needs 1Gi, and 768Mi for each of up to 8 GPUs.
  resources: {requests: {cpu: 10m, memory: 32Mi}}
  # The agent's priority class.
  priorityClassName: system-node-critical

operator:
  # A whole image reference, in place of image.registry and image.tag.
  image: ""
  # Use 1 on a one-node cluster, so that it can be drained.
  replicas: 2
  # Keep one replica up through a drain, when there are several.
  disruptionBudget: true
  # Write the amd.com/gpu.* and beta.amd.com/gpu.* labels of AMD's labeller. null means yes, unless the cluster has AMD's GPU operator.
  amdLabels: null
  # Use the node's network, for a control plane that cannot reach pods. It needs another webhook.port than the kubelet's 10250.
  hostNetwork: false
  # The port for metrics and health checks.
  metricsPort: 8080
  # Remove the taint with this key from a node once it offers a GPU.
  startupTaint: ""
  # Further arguments for rocm-operator.
  extraArgs: []
  # Environment, such as HTTPS_PROXY and NO_PROXY for reaching registries.
  env: []
  # Nodes to run on, beside linux and amd64.
  nodeSelector: {}
  # The operator's tolerations.
  tolerations: []
  # The operator's resources. The request is enough for about 3,000 nodes. Each image that is being read takes up to 256Mi more.
  resources: {requests: {cpu: 20m, memory: 128Mi}}
  # The operator's priority class.
  priorityClassName: system-cluster-critical

webhook:
  # Admit GPU pods by their toolchain, record who writes each review, and give a recreated Node its labels back. Without it, only the per-GPU gate remains.
  enabled: true
  # The port that the API server calls. The default is one that managed control planes may already reach.
  port: 10250
  # Take the certificate from cert-manager, in place of the operator's own authority.
  certManager: false

monitoring:
  # Install a PrometheusRule, a PodMonitor and the Grafana dashboard. null means where the cluster has those kinds.
  enabled: null
  # Labels by which your Prometheus selects rules and monitors.
  labels: {}
  # Where your copy of docs/ is served. With a URL here, each alert gets a runbook_url beside the steps in its description.
  docsUrl: ""
