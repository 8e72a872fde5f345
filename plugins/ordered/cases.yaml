decision: batch
plugin: builtin:ordered
cases:
  - name: the-leader-goes-last-in-a-batch-of-its-own
    request:
      context:
        settings: {last: {role: leader}}
        extra: {eviction: '{"replaced": 0, "outdated": [0, 1, 2]}'}
      replicas: 3
      pods: &led-by-two
        - {index: 0, availableSince: &up "2026-01-10T13:00:00Z"}
        - {index: 1, availableSince: *up}
        - {index: 2, availableSince: *up, labels: {role: leader}}
    expect: {targets: [2, 3], gate: proceed, why: {reason: InOrder, extra: {order: "[1,0,2]"}}}
  - name: it-says-when-there-is-no-leader
    request:
      context:
        settings: {last: {role: primary}}
        extra: {eviction: '{"replaced": 0, "outdated": [0, 1, 2]}'}
      replicas: 3
      pods: *led-by-two
    expect: {targets: [3], why: {reason: NoneGoesLast, extra: {order: "[2,1,0]"}}}
  - name: canary-nodes-go-first-unless-the-leader-is-there
    request:
      context:
        settings: {firstNodes: {pool: canary}, last: {role: leader}}
        extra:
          eviction: '{"replaced": 0, "outdated": [0, 1, 2]}'
          nodeLabels: '{"pool": {"canary": [0, 2], "main": [1]}}'
      replicas: 3
      pods: *led-by-two
    expect: {targets: [1, 2, 3], why: {extra: {order: "[0,1,2]"}}}
  - name: a-written-batch-is-cut-where-a-zone-ends
    request:
      context:
        settings: {zoneByZone: true}
        extra: {eviction: '{"replaced": 1, "outdated": [0, 1, 3, 4]}'}
      replicas: 5
      batches: [1, 2, rest]
      released: 1
      pods:
        - {index: 0, zone: a, availableSince: *up}
        - {index: 1, zone: b, availableSince: *up}
        - {index: 2, zone: a, availableSince: *up, updated: true}
        - {index: 3, zone: b, availableSince: *up}
        - {index: 4, zone: c, availableSince: *up}
    expect: {targets: [1, 2, 3, 4, 5], why: {extra: {order: "[0,3,1,4]"}}}
  - name: a-pod-that-is-down-goes-first-and-takes-no-other-zone-along
    request:
      context:
        settings: {zoneByZone: true}
        extra: {eviction: '{"replaced": 0, "outdated": [0, 1, 2], "down": [1]}'}
      replicas: 3
      pods:
        - {index: 0, zone: a, availableSince: *up}
        - {index: 1, zone: b}
        - {index: 2, zone: a, availableSince: *up}
    expect: {targets: [1, 3], why: {extra: {order: "[1,2,0]"}}}
  - name: a-leader-within-min-ready-seconds-still-goes-last
    request:
      context:
        settings: {last: {role: leader}}
        extra: {eviction: '{"replaced": 0, "outdated": [0, 1]}'}
      replicas: 2
      pods: [{index: 0, availableSince: *up}, {index: 1, labels: {role: leader}}]
    expect: {why: {extra: {order: "[0,1]"}}}
  - name: after-a-revert-only-the-pods-that-differ-are-ordered
    request:
      context:
        settings: {last: {role: leader}}
        extra: {eviction: '{"replaced": 0, "outdated": [0, 2]}'}
      replicas: 3
      pods: *led-by-two
    expect: {targets: [1, 2, 3], why: {extra: {order: "[0,2]"}}}
  - name: a-partition-keeps-the-written-batches
    request:
      context: {settings: {last: {role: leader}}}
      replicas: 3
      batches: [1, rest]
      pods: *led-by-two
    expect: {targets: [1, 3]}
