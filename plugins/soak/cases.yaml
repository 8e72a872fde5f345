decision: batch
plugin: builtin:soak
cases:
  - name: the-first-batch-starts-at-once
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 0
      pods:
        - {index: 3, availableSince: "2026-01-10T13:59:59Z"}
    expect: {targets: [1, 3, 4], gate: proceed, why: {reason: NothingToSoak}}
  - name: a-pod-that-escaped-does-not-delay-the-first-batch
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 0
      pods:
        - {index: 3, updated: true, availableSince: "2026-01-10T13:59:59Z"}
    expect: {gate: proceed, why: {reason: NothingToSoak, recheckAt: null}}
  - name: a-second-too-soon
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 3, updated: true, availableSince: "2026-01-10T13:50:01Z"}
    expect: {targets: [1, 3, 4], gate: wait, why: {reason: Soaking, recheckAt: "2026-01-10T14:00:01Z"}}
  - name: soaked-to-the-second
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 3, updated: true, availableSince: "2026-01-10T13:50:00Z"}
    expect: {gate: proceed, why: {reason: Soaked, recheckAt: null}}
  - name: the-newest-pod-counts
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 3
      pods:
        - {index: 1, updated: true, availableSince: "2026-01-10T13:55:00Z"}
        - {index: 2, updated: true, availableSince: "2026-01-10T13:52:00Z"}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:00:00Z"}
    expect: {gate: wait, why: {reason: Soaking, recheckAt: "2026-01-10T14:05:00Z"}}
  - name: the-last-batch-soaks-too
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 4
      pods:
        - {index: 0, updated: true, availableSince: "2026-01-10T13:59:00Z"}
        - {index: 1, updated: true, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 2, updated: true, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:00:00Z"}
    expect: {gate: wait, why: {reason: Soaking, recheckAt: "2026-01-10T14:09:00Z"}}
  - name: a-pod-of-an-earlier-batch-came-back
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 3
      pods:
        - {index: 1, updated: true, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 2, updated: true, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:58:00Z", restarts: 1}
    expect: {gate: wait, why: {reason: Soaking, recheckAt: "2026-01-10T14:08:00Z"}}
  - name: an-old-pod-came-back
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 2, availableSince: "2026-01-10T13:59:00Z"}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:00:00Z"}
    expect: {gate: proceed, why: {reason: Soaked, recheckAt: null}}
  # In the next four the host itself waits for the pod.
  - name: the-released-pod-is-missing
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 2, availableSince: "2026-01-10T13:00:00Z"}
    expect: {gate: proceed, why: {reason: NothingToSoak, recheckAt: null}}
  - name: the-released-pod-is-not-yet-updated
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 3, availableSince: "2026-01-10T13:59:00Z"}
    expect: {gate: proceed, why: {reason: NothingToSoak, recheckAt: null}}
  - name: the-released-pod-is-unavailable
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 3, updated: true, waitingReason: CrashLoopBackOff}
    expect: {gate: proceed, why: {reason: NothingToSoak, recheckAt: null}}
  - name: no-pod-of-the-second-batch-is-up
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 3
      releasedAt: "2026-01-10T13:59:00Z"
      pods:
        - {index: 1, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 2, updated: true}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:00:00Z"}
    expect: {gate: proceed, why: {reason: Soaked, recheckAt: null}}
  # maxUnavailable may allow the pod that is down in the next two.
  - name: a-pod-that-is-down-does-not-cut-the-soak-short
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 3
      pods:
        - {index: 1, updated: true}
        - {index: 2, updated: true, availableSince: "2026-01-10T13:55:00Z"}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:00:00Z"}
    expect: {gate: wait, why: {reason: Soaking, recheckAt: "2026-01-10T14:05:00Z"}}
  - name: a-pod-that-stays-down-does-not-hold-for-ever
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 3
      pods:
        - {index: 1, updated: true}
        - {index: 2, updated: true, availableSince: "2026-01-10T13:45:00Z"}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:00:00Z"}
    expect: {gate: proceed, why: {reason: Soaked, recheckAt: null}}
  - name: a-pod-from-a-scale-up-soaks
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 5
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 3, updated: true, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 4, updated: true, availableSince: "2026-01-10T13:59:00Z"}
    expect: {gate: wait, why: {reason: Soaking, recheckAt: "2026-01-10T14:09:00Z"}}
  - name: a-scale-down-leaves-more-released-than-replicas
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 2
      batches: [1, 2, rest]
      released: 3
      pods:
        - {index: 0, updated: true, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 1, updated: true, availableSince: "2026-01-10T13:00:00Z"}
    expect: {targets: [1, 2, 2], gate: proceed}
  - name: a-revert-does-not-soak-pods-that-it-never-replaced
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 3
      releasedAt: "2026-01-10T14:00:00Z"
      pods:
        - {index: 1, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 2, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:45:00Z"}
    expect: {gate: proceed, why: {reason: Soaked, recheckAt: null}}
  - name: a-revert-soaks-the-pods-that-it-replaced
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 2, availableSince: "2026-01-10T13:00:00Z"}
        - {index: 3, updated: true, availableSince: "2026-01-10T13:59:00Z"}
    expect: {gate: wait, why: {reason: Soaking, recheckAt: "2026-01-10T14:09:00Z"}}
  - name: a-minute-by-default
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 3, updated: true, availableSince: "2026-01-10T13:59:30Z"}
    expect: {gate: wait, why: {reason: Soaking, recheckAt: "2026-01-10T14:00:30Z"}}
  - name: zero-seconds-never-waits
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: 0}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 3, updated: true, availableSince: "2026-01-10T14:00:00Z"}
    expect: {gate: proceed, why: {reason: Soaked, recheckAt: null}}
  - name: negative-seconds
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {seconds: -1}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
    expectFault: PluginError
  - name: a-misspelt-setting
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {soakSeconds: 600}}
      replicas: 4
      batches: [1, 2, rest]
      released: 1
    expectFault: PluginError
  - name: a-node-that-joins-does-not-begin-the-soak-again
    request:
      context:
        now: "2026-01-10T14:00:00Z"
        settings: {seconds: 600}
        extra: {eviction: '{"replaced": 2, "escaped": [1]}'}
      replicas: 4
      released: 1
      pods:
        - {index: 0, node: canary, updated: true, availableSince: "2026-01-10T13:51:00Z"}
        - {index: 1, node: new, updated: true, availableSince: "2026-01-10T13:59:59Z"}
    expect: {gate: wait, why: {message: "the pod on canary must stay available until 2026-01-10T14:01:00Z"}}
