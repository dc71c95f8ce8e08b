# Tidelock's values. The defaults run on any cluster, with a simulated TEE that protects nothing.
# See docs/chart.md.

# Where the images come from.
image:
  # The images are REGISTRY/tidelock-NAME. "localhost" means the archives of `make images`, imported on each node.
  registry: localhost
  # Empty means the chart's appVersion.
  tag: ""
  # Always would fail on imported images, and on a node that is offline.
  pullPolicy: IfNotPresent
  # Names of pull Secrets. Every node can read them, so let them pull and no more.
  pullSecrets: []

# The CustomResourceDefinitions.
crds:
  # Install and upgrade them with the release.
  enabled: true
  # Leave them at uninstall. Deleting them deletes every pipeline, client and approval.
  keep: true

# Roles for people.
rbac:
  # Make the ClusterRoles tidelock-view, -edit, -admin, -acknowledger and -approver, and the Role tidelock-exporter.
  userRoles: true
  # Add the first three to Kubernetes' own view, edit and admin.
  aggregate: true

# The AttestationPolicy `default`: what the fleet accepts from its nodes.
policy:
  # Write it from these values. Turn this off to apply your own.
  create: true
  # Accepted kinds of TEE: simulated, optee. Empty means only agent.tee.
  backends: []
  # Accepted builds of both TAs, each as 64 hex digits. Empty means any.
  builds: []
  # Accepted digests of the TA's memory, for nodes that give quotes. Empty means that no quote counts as measured.
  measurements: []
  # Device keys approved beforehand, each as {node: edge-1, fingerprint: "sha256:…"}. One may add `hardware: true`,
  # to vouch for its board, `attestationKey: "sha256:…"`, to demand quotes under that key, and
  # `luaFingerprint: "sha256:…"`, to approve its TA with Lua.
  devices: []
  # Refuse the second, larger TA on every node. Pipelines with Lua steps then do not run.
  forbidLua: false
  # How often a node attests.
  attestEvery: 1m
  # How long a node, a sender or the verifier may say nothing before it shows as Stale.
  quietAfter: 30s
  # Bounds how long senders go on while a node is cut off, and how long a revocation takes to reach them.
  certificateLifetime: 24h

# Where the trusted pods run: operator, verifier, gate and NATS. A kubelet can read the Secrets of its pods,
# so whoever owns one of these nodes owns the fleet.
centre:
  # The label of trusted nodes, with any value. Kubelets cannot set labels under this prefix.
  nodeLabel: node-restriction.kubernetes.io/tidelock-centre
  # Run on no other node. This always holds when agent.tee or policy.backends names a real TEE.
  # Otherwise labelled nodes are preferred, and then the control plane's.
  required: false
  # Narrows the choice further.
  nodeSelector: {}
  # Taints that the centre's pods accept.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  # A PriorityClass for the centre's pods.
  priorityClassName: ""

# The operator turns pipelines into signed plans, and verdicts into statuses.
operator:
  # One leads and the others stand by.
  replicas: 1
  # A whole image reference, such as one with a digest, in place of what `image` gives.
  image: ""
  # Further flags.
  extraArgs: []
  # The container's requests and limits.
  resources:
    requests: {cpu: 50m, memory: 96Mi}

# The verifier attests nodes and judges results.
verifier:
  # They share the nodes, and take over from one that dies.
  replicas: 1
  # How long results, evidence and verdicts are kept, in hours or days, such as 30d. Empty keeps them until the volume is full.
  retention: ""
  # A whole image reference, in place of what `image` gives.
  image: ""
  # Further flags.
  extraArgs: []
  # The container's requests and limits.
  resources:
    requests: {cpu: 100m, memory: 96Mi}

# The gate logs agents and readers in to NATS, and relays what each is allowed to ask.
gate:
  # All replicas serve.
  replicas: 1
  # A whole image reference, in place of what `image` gives. The gate is in the operator's image.
  image: ""
  # Further flags.
  extraArgs: []
  # The container's requests and limits.
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# NATS carries plans, results and verdicts, and stores them.
nats:
  # Your own NATS, with JetStream and TLS. Its configuration must include auth.conf from the Secret tidelock-nats.
  external:
    # Such as tls://nats.example.com:4222. With this set, the chart runs no NATS and ignores the rest of `nats`.
    url: ""
    # PEM certificates that vouch for the server. Empty means the public authorities.
    ca: ""
    # The NATS account that the centre's user is in, and that agents and readers join.
    account: $G
  # A whole image reference, in place of what `image` gives.
  image: ""
  # JetStream's volume, which stays at uninstall.
  storage:
    # In Mi, Gi or Ti. JetStream may fill nine tenths of it.
    size: 10Gi
    # Empty means the cluster's default StorageClass.
    className: ""
    # A PersistentVolumeClaim of your own, of at least that size.
    existingClaim: ""
    # How often writes reach the disk: always, or a time such as 10s. A power cut loses that much of
    # what nodes were told is stored.
    sync: always
  # The way in for readers and agents. Every connection needs TLS and a login.
  service:
    # NodePort or LoadBalancer also admit those outside the cluster.
    type: ClusterIP
    # The port on each node, for those two types. 0 lets Kubernetes choose.
    nodePort: 0
    # The networks that a LoadBalancer admits. Empty means all.
    loadBalancerSourceRanges: []
    # Annotations, such as a load balancer's settings.
    annotations: {}
  # The container's requests and limits.
  resources:
    requests: {cpu: 100m, memory: 128Mi}

# The agent runs a node's pipelines in its TEE. It is not trusted.
agent:
  # The back end: simulated, which protects nothing, or optee.
  tee: simulated
  # TA instances for each pipeline. 0 means one for each core, as far as the secure memory allows.
  lanes: 0
  # The budget of a pipeline that states none, for all its lanes together.
  secureMemory: 12Mi
  # The secure memory that a node's pipelines share, such as 28Mi; 0 is no limit. Empty means what stock OP-TEE has,
  # and no limit for a simulated TEE.
  nodeSecureMemory: ""
  # The node's port that senders connect to. 0 opens none, and leaves only the pod's own address.
  hostPort: 7447
  # The node's folder for checkpoints and spilled windows. It is given to the agent's user, so its name must contain "tidelock".
  stateDir: /var/lib/tidelock
  # The node's folder of logins to MQTT brokers (see docs/mqtt.md), mounted read-only. Its path must contain "tidelock".
  # Empty means the folder brokers in stateDir.
  brokersDir: ""
  # Where agents find NATS, for nodes that cannot reach the cluster's Services. Empty means where the centre does.
  natsURL: ""
  # How many reachable nodes an upgrade takes at once. The chart adds those that are offline at the time.
  maxUnavailable: 5
  # The nodes that get an agent.
  nodeSelector: {}
  # Affinity, for a choice that a nodeSelector cannot express.
  affinity: {}
  # Taints that agents accept. Tolerating every taint would make `helm --wait` wait for offline nodes.
  tolerations: []
  # A PriorityClass for the pods on each node.
  priorityClassName: ""
  # A whole image reference, in place of what `image` gives. tidelock-host is in this image too.
  image: ""
  # Further flags.
  extraArgs: []
  # The container's requests and limits. A simulated TEE adds secureMemory for each pipeline.
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# tidelock-host runs beside each agent, as root, and gives it agent.stateDir. With OP-TEE it also
# offers the TEE's device to the agent, as the resource tidelock.dev/tee, and installs the TA.
host:
  # Turn this off if the folder already belongs to user 65532 on every node. With OP-TEE, you must then
  # install the TA yourself, and name a device plugin's resource in agent.resources.
  enabled: true
  # The TEE's device on each node. Never name /dev/teepriv0, which is tee-supplicant's.
  device: /dev/tee0
  # The kubelet's folder for device plugins.
  pluginDir: /var/lib/kubelet/device-plugins
  # The signed TAs.
  ta:
    # A ConfigMap in this namespace that holds UUID.ta. Empty means that the nodes' own image has the TA.
    configMap: tidelock-ta
    # Another, for the TA with Lua, as one holds only 1 MiB. It need not exist: the nodes then run no Lua.
    luaConfigMap: tidelock-ta-lua
    # The node's folder that tee-supplicant loads TAs from.
    dir: /lib/optee_armtz
  # The container's requests and limits.
  resources:
    requests: {cpu: 1m, memory: 16Mi}

# NetworkPolicies. Each list holds NetworkPolicy peers, and an empty one admits everybody.
networkPolicy:
  # Make them. They close every port that is not named here.
  enabled: true
  # Who may reach NATS, beside Tidelock's own pods.
  natsFrom: []
  # Who may reach the agents' port for senders.
  sendersFrom: []
  # Who may read metrics. The default is every pod in the cluster.
  metricsFrom:
    - namespaceSelector: {}

# See docs/monitoring.md.
monitoring:
  # Put prometheus.io/scrape annotations on the centre's pods. Agents get none, since nothing would filter what they say.
  annotations: false
  # PodMonitors, for the Prometheus operator.
  podMonitor:
    # Make them. Their CRD must be installed.
    enabled: false
    # Scrape the agents too, keeping only the metrics that are theirs to report.
    agents: true
    # How often to scrape.
    interval: 30s
    # Labels by which your Prometheus selects them.
    labels: {}
  # The alerts, as a PrometheusRule.
  rules:
    # Make it. Its CRD must be installed.
    enabled: false
    # Names of alerts to leave out.
    disabled: []
    # Labels by which your Prometheus selects it.
    labels: {}
  # The Grafana dashboard, as a ConfigMap.
  dashboard:
    # Make it.
    enabled: false
    # Labels by which Grafana's sidecar finds it.
    labels: {grafana_dashboard: "1"}

# Labels for every pod.
podLabels: {}
# Annotations for every pod.
podAnnotations: {}
