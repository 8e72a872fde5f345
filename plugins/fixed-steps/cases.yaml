# Partly model-transcribed from the test tables of KubeVela 1.8.2's rollout plans.
decision: batch
plugin: builtin:fixed-steps
cases:
  - name: target-mixed-of-10
    request: {replicas: 10, batches: [1, "20%", "50%", 2]}
    expect: {targets: [1, 3, 8, 10]}
  - name: target-percent-of-10
    request: {replicas: 10, batches: ["20%", "40%", "30%", "10%"]}
    expect: {targets: [2, 6, 9, 10]}
  - name: target-percent-of-1000
    request: {replicas: 1000, batches: ["20%", "40%", "30%", "10%"]}
    expect: {targets: [200, 600, 900, 1000]}
  - name: target-mixed-of-100
    request: {replicas: 100, batches: [1, "20%", "50%", 2]}
    expect: {targets: [1, 21, 71, 100]}
  - name: target-open-tail-of-15
    request: {replicas: 15, batches: ["20%", 2, 2, "50%"]}
    expect: {targets: [3, 5, 7, 15]}
  - name: target-one-then-percent-of-10
    request: {replicas: 10, batches: [1, "20%", "80%"]}
    expect: {targets: [1, 3, 10]}
  - name: target-open-tail-of-20
    request: {replicas: 20, batches: ["20%", 2, 2, "50%"]}
    expect: {targets: [4, 6, 8, 20]}
  - name: strict-plan-mixed-of-10-accepted
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 10
      batches: [1, "20%", "50%", 2]
    expect: {targets: [1, 3, 8, 10]}
  - name: strict-plan-mixed-of-13-accepted
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 13
      batches: [1, "20%", "50%", 2]
    expect: {targets: [1, 4, 11, 13]}
  - name: strict-plan-mixed-of-20-rejected
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 20
      batches: [1, "20%", "50%", 2]
    expectFault: PluginError
  - name: strict-plan-open-tail-of-10-accepted
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 10
      batches: ["20%", 2, 2, "50%"]
    expect: {targets: [2, 4, 6, 10]}
  - name: strict-plan-open-tail-of-100-accepted
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 100
      batches: ["20%", 2, 2, "50%"]
    expect: {targets: [20, 22, 24, 100]}
  - name: strict-plan-open-tail-of-6-rejected
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 6
      batches: ["20%", 2, 2, "50%"]
    expectFault: PluginError
  - name: strict-plan-empty-of-3-rejected
    request: {context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}, replicas: 3, batches: []}
    expectFault: PluginError
  - name: strict-plan-integer-of-11-rejected
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 11
      batches: [1, 2, 4, 3]
    expectFault: PluginError
  - name: strict-plan-integer-of-10-accepted
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 10
      batches: [1, 2, 4, 3]
    expect: {targets: [1, 3, 7, 10]}
  - name: strict-plan-one-two-of-3-accepted
    request: {context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}, replicas: 3, batches: [1, 2]}
    expect: {targets: [1, 3]}
  - name: strict-plan-single-of-1-accepted
    request: {context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}, replicas: 1, batches: [1]}
    expect: {targets: [1]}
  - name: strict-plan-two-three-half-of-6-accepted
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}
      replicas: 6
      batches: [2, 3, "50%"]
    expect: {targets: [2, 5, 6]}
  - name: strict-plan-two-thirteen-of-10-rejected
    request: {context: {now: "2026-01-10T14:00:00Z", settings: {strict: true}}, replicas: 10, batches: [2, 13]}
    expectFault: PluginError
  - name: split-5-into-5
    request: {replicas: 5, numBatches: 5}
    expect: {targets: [1, 2, 3, 4, 5]}
  - name: split-8-into-5
    request: {replicas: 8, numBatches: 5}
    expect: {targets: [1, 2, 4, 6, 8]}
  - name: split-9-into-4
    request: {replicas: 9, numBatches: 4}
    expect: {targets: [2, 4, 6, 9]}
  - name: four-quarters-of-0
    request: {replicas: 0, batches: ["25%", "25%", "25%", "25%"]}
    expect: {targets: [0, 0, 0, 0]}
  - name: four-quarters-of-3
    request: {replicas: 3, batches: ["25%", "25%", "25%", "25%"]}
    expect: {targets: [1, 2, 3, 3]}
  - name: four-quarters-of-5
    request: {replicas: 5, batches: ["25%", "25%", "25%", "25%"]}
    expect: {targets: [2, 4, 5, 5]}
  - name: four-quarters-of-9
    request: {replicas: 9, batches: ["25%", "25%", "25%", "25%"]}
    expect: {targets: [3, 6, 9, 9]}
  - name: no-plan-is-one-batch
    request: {replicas: 7}
    expect: {targets: [7], gate: proceed}
  - name: zero-batches-is-one-batch
    request: {replicas: 7, numBatches: 0}
    expect: {targets: [7]}
  - name: split-4-into-5
    request: {replicas: 4, numBatches: 5}
    expect: {targets: [0, 1, 2, 3, 4]}
  - name: rest-before-the-end
    request: {replicas: 5, batches: [1, rest, 2]}
    expect: {targets: [1, 5, 5]}
  - name: huge-sizes-are-capped
    request: {replicas: 4294967295, batches: ["4294967295%", 4294967295, 1]}
    expect: {targets: [4294967295, 4294967295, 4294967295]}
  - name: strict-split-accepted
    request: {context: {settings: {strict: true}}, replicas: 8, numBatches: 5}
    expect: {targets: [1, 2, 4, 6, 8]}
  - name: strict-rest-accepted
    request: {context: {settings: {strict: true}}, replicas: 8, batches: [1, rest]}
    expect: {targets: [1, 8]}
