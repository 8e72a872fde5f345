decision: batch
plugin: 'file:plugin.wasm'
cases:
  - name: 'every field arrives, and every field of the answer returns'
    request:
      context:
        now: 2026-01-01T00:00:06Z
        settings:
          Answer:
            Targets: [2, 17, 31]
            Gate: wait
            Why: {Reason: Echoed, Message: 'größer ✓', RecheckAt: 2200-01-01T00:00:00Z}
        references: {r1: {r2: 1}, r3: [2]}
        extra: {e1: e2, e3: e4}
      rollout:
        name: ro
        namespace: ro-ns
        labels: {ro-l1: ro-l2, ro-l3: ro-l4}
        annotations: {ro-a1: ro-a2, ro-a3: ro-a4}
        created: 2026-01-01T00:00:02Z
      workload:
        name: wo
        namespace: wo-ns
        labels: {wo-l1: wo-l2, wo-l3: wo-l4}
        annotations: {wo-a1: wo-a2, wo-a3: wo-a4}
        created: 2026-01-01T00:00:03Z
      images: {i1: i2, i3: i4}
      previousImages: {j1: j2, j3: j4}
      startedAt: 2026-01-01T00:00:04Z
      replicas: 31
      batches: [3, '20%', rest, 5]
      numBatches: 6
      released: 9
      releasedAt: 2026-01-01T00:00:05Z
      pods:
        - index: 21
          labels: {p1: p2, p3: p4}
          node: node-a
          zone: zone-a
          updated: true
          availableSince: 2026-01-01T00:00:01Z
          restarts: 4000000000
        - index: 22
          labels: {q1: q2, q3: q4}
          node: node-b
          zone: zone-b
          updated: false
          restarts: 23
          waitingReason: CrashLoopBackOff
        - index: 24
          labels: {}
          node: nœud
          zone: ''
          updated: true
          availableSince: 1969-12-31T23:59:59Z
          restarts: 25
          waitingReason: ''
    expect:
      targets: [2, 17, 31]
      gate: wait
      why:
        reason: Echoed
        message: 'größer ✓'
        recheckAt: 2200-01-01T00:00:00Z
        extra:
          Context: '{"Now":"2026-01-01T00:00:06Z","Settings":{"Answer":{"Gate":"wait","Targets":[2,17,31],"Why":{"Message":"größer ✓","Reason":"Echoed","RecheckAt":"2200-01-01T00:00:00Z"}}},"References":{"r1":{"r2":1},"r3":[2]},"Extra":{"e1":"e2","e3":"e4"}}'
          Rollout: '{"Name":"ro","Namespace":"ro-ns","Labels":{"ro-l1":"ro-l2","ro-l3":"ro-l4"},"Annotations":{"ro-a1":"ro-a2","ro-a3":"ro-a4"},"Created":"2026-01-01T00:00:02Z"}'
          Workload: '{"Name":"wo","Namespace":"wo-ns","Labels":{"wo-l1":"wo-l2","wo-l3":"wo-l4"},"Annotations":{"wo-a1":"wo-a2","wo-a3":"wo-a4"},"Created":"2026-01-01T00:00:03Z"}'
          Images: '{"i1":"i2","i3":"i4"}'
          PreviousImages: '{"j1":"j2","j3":"j4"}'
          StartedAt: '"2026-01-01T00:00:04Z"'
          Replicas: '31'
          Batches: '[{"Unit":"pods","Value":3},{"Unit":"percent","Value":20},{"Unit":"rest","Value":0},{"Unit":"pods","Value":5}]'
          NumBatches: '6'
          Released: '9'
          ReleasedAt: '"2026-01-01T00:00:05Z"'
          Pods: '[{"Index":21,"Labels":{"p1":"p2","p3":"p4"},"Node":"node-a","Zone":"zone-a","Updated":true,"AvailableSince":"2026-01-01T00:00:01Z","Restarts":4000000000,"WaitingReason":null},{"Index":22,"Labels":{"q1":"q2","q3":"q4"},"Node":"node-b","Zone":"zone-b","Updated":false,"AvailableSince":null,"Restarts":23,"WaitingReason":"CrashLoopBackOff"},{"Index":24,"Labels":{},"Node":"nœud","Zone":"","Updated":true,"AvailableSince":"1969-12-31T23:59:59Z","Restarts":25,"WaitingReason":""}]'
  - name: 'options are absent and lists are empty'
    request: {context: {settings: {Answer: {Targets: [0], Gate: abort}}}, batches: [], released: 7, pods: []}
    expect:
      targets: [0]
      gate: abort
      why: {extra: {Batches: '[]', NumBatches: 'null', Released: '7', ReleasedAt: 'null', Pods: '[]'}}
  - name: 'the request outlives a collection'
    request:
      context: {settings: {Answer: {Targets: [0], Gate: proceed}, Try: collect}}
      images: {i1: i2, i3: i4}
    expect: {targets: [0], gate: proceed, why: {extra: {Images: '{"i1":"i2","i3":"i4"}'}}}
  - name: 'goroutines sleep, and the clock shows it'
    request: {context: {settings: {Answer: {Targets: [0], Gate: proceed}, Try: sleep}}}
    expect: {why: {message: 'slept for 1h0m0s'}}
  - name: 'text that is not UTF-8 is repaired'
    request: {context: {settings: {Answer: {Targets: [0], Gate: proceed}, Try: 'invalid text'}}}
    expect: {why: {message: 'a�b', extra: {c�: 'd�'}}}
  - name: 'a panic is a trap'
    request: {context: {settings: {Try: panic}}}
    expectFault: Trap
  - name: 'an answer without a gate is an error'
    request: {context: {settings: {Answer: {Targets: [0]}}}}
    expectFault: PluginError
  - name: 'an error is returned'
    request: {context: {settings: {Error: refused}}}
    expectFault: PluginError
