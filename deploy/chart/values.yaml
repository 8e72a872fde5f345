image:
  # `make image` builds it under this name. Push it to a registry of yours, and name that here.
  repository: localhost/trimtab
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:…, which then decides what runs.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# Each brings its own permissions, and no others.
controllers: [migration, rollout, rollup, driver, standby]
# Decisions whose subjects stall unless a DecisionPolicy matches them.
requirePolicy: []
# Registries that plugins are pulled from by plain HTTP.
insecureRegistries: []
logLevel: info
# text or json
logFormat: text
extraArgs: []
journal:
  # The most that it may take, in Mi or Gi. The pod's state volume grows by as much. Default: 64Mi.
  size: ""
  # Keeps each replica's journal on a PersistentVolumeClaim. The host then runs as a StatefulSet.
  persistence:
    enabled: false
    # Default: the cluster's. Kubernetes does not let this or the size change later.
    storageClass: ""
    # It should be 1Gi more than journal.size.
    size: 2Gi

# Labels for every object of the chart, the pods included.
commonLabels: {}
serviceAccount:
  annotations: {}

rbac:
  # What migrations, drivers, rollups, standbys and policies' references may touch, as RBAC rules.
  extraRules: []
  # Instead, everything. Whoever can create one of trimtab's cluster-scoped resources is then a cluster administrator.
  grantEverything: false
  # Lets rollouts run hooks. The host may then create Jobs, and so run as any service account, in every namespace.
  hooks: false
  # Lets rollouts of DaemonSets, and others with `method: Evict`, evict pods.
  evictions: false
  # Lets the roles edit and view cover BatchRollouts.
  aggregateToDefaultRoles: true

# Closes leaks from held StatefulSets, where the cluster serves MutatingAdmissionPolicy.
holdPolicy: true
# Reserves approving a rollout for those with the ClusterRole trimtab-approver.
approvalPolicy: false

serviceMonitor:
  enabled: false
  labels: {}
# The example alerts, as a PrometheusRule.
prometheusRule:
  enabled: false
  labels: {}
# The dashboard, as a ConfigMap with the label that Grafana's sidecar looks for.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

networkPolicy:
  enabled: false
  # The peers that may reach the metrics port, which is the only one left open. Default: all.
  metricsFrom: []
  # Egress rules. They must allow the API server, and DNS and whatever else policies and standbys name. Default: all.
  egress: []

podDisruptionBudget: true
# For a large cluster, see the sizing table in docs/performance.md.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  # This leaves about 1Gi for compiling plugins. One in Python takes 400Mi of that.
  limits: {memory: 1280Mi}
# OpenShift assigns the user itself, so none is named here.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
affinity: {}
# Default: the replicas prefer different nodes. An entry without a labelSelector gets the host's.
topologySpreadConstraints: []
tolerations: []
extraEnv: []
# Mount one at /etc/trimtab/plugins for file: plugins.
extraVolumes: []
extraVolumeMounts: []

# For the plain manifests. Helm has --create-namespace.
renderNamespace: false
