decision: driver
plugin: 'file:plugin.wasm'
cases:
  - name: 'every field arrives, and every field of the answer returns'
    request:
      context:
        now: 2026-01-01T00:00:02Z
        settings:
          Answer:
            Verdict: hold
            Why: {Reason: Echoed, Message: 'größer ✓', RecheckAt: 2200-01-01T00:00:00Z}
        references: {r1: {r2: 1}, r3: [2]}
        extra: {e1: e2, e3: e4}
      driver:
        meta:
          name: dr
          namespace: dr-ns
          labels: {dr-l1: dr-l2, dr-l3: dr-l4}
          annotations: {dr-a1: dr-a2, dr-a3: dr-a4}
          created: 2026-01-01T00:00:01Z
        platforms: [AWS, Azure]
        requiredGate: Needed
        skipWhen: {s1: s2, s3: s4}
      cluster:
        platform: GCP
        kubernetesVersion: v1.35.2
        facts: {f1: f2, f3: f4}
        gates: {A: true, B: false, C: true}
        nodes: [{labels: {g1: g2, g3: g4}, count: 3}, {labels: {h1: h2, h3: h4}, count: 4}]
      registration: ours
      installed: true
      inUse: false
    expect:
      verdict: hold
      why:
        reason: Echoed
        message: 'größer ✓'
        recheckAt: 2200-01-01T00:00:00Z
        extra:
          Context: '{"Now":"2026-01-01T00:00:02Z","Settings":{"Answer":{"Verdict":"hold","Why":{"Message":"größer ✓","Reason":"Echoed","RecheckAt":"2200-01-01T00:00:00Z"}}},"References":{"r1":{"r2":1},"r3":[2]},"Extra":{"e1":"e2","e3":"e4"}}'
          Driver: '{"Meta":{"Name":"dr","Namespace":"dr-ns","Labels":{"dr-l1":"dr-l2","dr-l3":"dr-l4"},"Annotations":{"dr-a1":"dr-a2","dr-a3":"dr-a4"},"Created":"2026-01-01T00:00:01Z"},"Platforms":["AWS","Azure"],"RequiredGate":"Needed","SkipWhen":{"s1":"s2","s3":"s4"}}'
          Cluster: '{"Platform":"GCP","KubernetesVersion":"v1.35.2","Facts":{"f1":"f2","f3":"f4"},"Gates":{"A":true,"B":false,"C":true},"Nodes":[{"Labels":{"g1":"g2","g3":"g4"},"Count":3},{"Labels":{"h1":"h2","h3":"h4"},"Count":4}]}'
          Registration: '"ours"'
          Installed: 'true'
          InUse: 'false'
  - name: 'options are absent and lists are empty'
    request:
      context: {settings: {Answer: {Verdict: run}}}
      driver:
        meta:
          name: dr
          namespace: dr-ns
          labels: {dr-l1: dr-l2, dr-l3: dr-l4}
          annotations: {dr-a1: dr-a2, dr-a3: dr-a4}
          created: 2026-01-01T00:00:03Z
        platforms: []
        skipWhen: {s1: s2, s3: s4}
      cluster: {kubernetesVersion: v1.36.0, facts: {}, gates: {}, nodes: []}
      registration: absent
      installed: false
      inUse: true
    expect:
      verdict: run
      why:
        extra:
          Driver: '{"Meta":{"Name":"dr","Namespace":"dr-ns","Labels":{"dr-l1":"dr-l2","dr-l3":"dr-l4"},"Annotations":{"dr-a1":"dr-a2","dr-a3":"dr-a4"},"Created":"2026-01-01T00:00:03Z"},"Platforms":[],"RequiredGate":null,"SkipWhen":{"s1":"s2","s3":"s4"}}'
          Cluster: '{"Platform":null,"KubernetesVersion":"v1.36.0","Facts":{},"Gates":{},"Nodes":[]}'
          Registration: '"absent"'
          Installed: 'false'
          InUse: 'true'
  - name: 'a foreign driver is a conflict'
    request:
      context: {settings: {Answer: {Verdict: conflict}}}
      registration: foreign
      installed: false
      inUse: false
    expect:
      verdict: conflict
      why: {extra: {Registration: '"foreign"', Installed: 'false', InUse: 'false'}}
  - name: 'a driver is skipped'
    request: {context: {settings: {Answer: {Verdict: skip}}}}
    expect: {verdict: skip}
  - name: 'an error is returned'
    request: {context: {settings: {Error: refused}}}
    expectFault: PluginError
