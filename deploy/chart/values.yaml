image:
  # `make image` builds it under this name. Push it to a registry of yours, and name that here.
  repository: localhost/trimtab
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# Each brings its own permissions, and no others.
controllers: [migration, rollout, rollup, driver, standby]
# Decisions whose subjects hold unless a DecisionPolicy matches them.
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
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
extraEnv: []
# Mount one at /etc/trimtab/plugins for file: plugins.
extraVolumes: []
extraVolumeMounts: []

# For the plain manifests. Helm has --create-namespace.
renderNamespace: false
