# Partly model-transcribed from the test tables of OpenShift's cluster-network-operator.
decision: conditions
plugin: builtin:first-failing
cases:
  - name: after-degrade-OperatorConfig
    request:
      sources:
        - {name: OperatorConfig, level: 2, conditions: [{type: Degraded, status: "True", reason: BadSettings, message: "", since: "2026-01-10T13:55:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: BadSettings}, {type: Upgradeable, status: "True"}]}
  - name: after-degrade-ClusterConfig
    request:
      sources:
        - {name: OperatorConfig, level: 2, conditions: [{type: Degraded, status: "True", reason: BadSettings, message: "", since: "2026-01-10T13:55:00Z"}]}
        - {name: ClusterConfig, level: 1, conditions: [{type: Degraded, status: "True", reason: BadCluster, message: "", since: "2026-01-10T13:55:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: BadCluster}]}
  - name: after-clear-OperatorConfig
    request:
      sources:
        - {name: OperatorConfig, level: 2, conditions: [{type: Degraded, status: "False", reason: AsExpected, message: "", since: "2026-01-10T13:55:00Z"}]}
        - {name: ClusterConfig, level: 1, conditions: [{type: Degraded, status: "True", reason: BadCluster, message: "", since: "2026-01-10T13:55:00Z"}]}
        - {name: PodDeployment, level: 6, conditions: [{type: Degraded, status: "True", reason: BadPods, message: "", since: "2026-01-10T13:55:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: BadCluster}]}
  - name: after-clear-ClusterConfig
    request:
      sources:
        - {name: OperatorConfig, level: 2, conditions: [{type: Degraded, status: "False", reason: AsExpected, message: "", since: "2026-01-10T13:55:00Z"}]}
        - {name: ClusterConfig, level: 1, conditions: [{type: Degraded, status: "False", reason: AsExpected, message: "", since: "2026-01-10T13:55:00Z"}]}
        - {name: PodDeployment, level: 6, conditions: [{type: Degraded, status: "True", reason: BadPods, message: "", since: "2026-01-10T13:55:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: BadPods}]}
  - name: progressing-without-available-is-startup
    request:
      sources:
        - {name: S0, level: 0, conditions: [{type: Progressing, status: "True", reason: Deploying, message: "", since: "2026-01-10T13:55:00Z"}]}
    expect: {conditions: [{type: Available, status: "False", reason: Startup}, {type: Progressing, status: "True", reason: Deploying}]}
  - name: one-level-degraded-and-progressing
    request:
      sources:
        - {name: S0, level: 0, conditions: [{type: Degraded, status: "True", reason: Broken, message: "", since: "2026-01-10T13:55:00Z"}, {type: Progressing, status: "True", reason: Deploying, message: "", since: "2026-01-10T13:55:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: Broken}, {type: Progressing, status: "True", reason: Deploying}]}
  - name: nothing-reported
    request: {sources: []}
    expect: {conditions: [{type: Available, status: Unknown, reason: NoData}, {type: Degraded, status: "False"}]}
  - name: unknown-is-not-available
    request:
      sources:
        - {name: S0, level: 0, conditions: [{type: Available, status: "True", reason: Up, message: "", since: "2026-01-10T13:55:00Z"}]}
        - {name: S1, level: 1, conditions: [{type: Available, status: Unknown, reason: Forbidden, message: "", since: "2026-01-10T13:55:00Z"}]}
    expect: {conditions: [{type: Available, status: Unknown}]}
  - name: all-healthy
    request: {sources: [{name: A, level: 0, conditions: [{type: Available, status: "True", reason: Up}]}]}
    expect: {conditions: [{type: Available, status: "True", reason: AsExpected}, {type: Progressing, status: "False", reason: AsExpected}]}
  - name: outage-beats-a-more-important-unknown
    request:
      sources:
        - {name: A, level: 0, conditions: [{type: Available, status: Unknown, reason: Forbidden}]}
        - {name: B, level: 1, conditions: [{type: Available, status: "False", reason: Down, message: "no pods"}]}
    expect: {conditions: [{type: Available, status: "False", reason: Down, message: "no pods"}]}
  - name: not-upgradeable
    request:
      sources:
        - {name: A, level: 0, conditions: [{type: Upgradeable, status: "False", reason: OldConfig}]}
    expect: {conditions: [{type: Upgradeable, status: "False", reason: OldConfig}]}
  - name: missing-reason-names-the-source
    request: {sources: [{name: dns-0, level: 0, conditions: [{type: Degraded, status: "True"}]}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: dns_0}]}
  - name: illegal-reason-is-made-legal
    request:
      sources:
        - {name: A, level: 0, conditions: [{type: Degraded, status: "True", reason: "disk full:"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: disk_full}]}
