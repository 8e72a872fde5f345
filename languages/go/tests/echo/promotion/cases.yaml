decision: promotion
plugin: 'file:plugin.wasm'
cases:
  - name: 'every field arrives, and every field of the answer returns'
    request:
      context:
        now: 2026-01-01T00:00:14Z
        settings:
          Answer:
            Promote: [b, a]
            Pause: [c, d]
            Why: {Reason: Echoed, Message: 'größer ✓', RecheckAt: 2200-01-01T00:00:00Z}
        references: {r1: {r2: 1}, r3: [2]}
        extra: {e1: e2, e3: e4}
      migrations:
        - meta:
            name: a
            namespace: a-ns
            labels: {a-l1: a-l2, a-l3: a-l4}
            annotations: {a-a1: a-a2, a-a3: a-a4}
            created: 2026-01-01T00:00:01Z
          target: as.group
          phase: pending
          priority: -7
        - meta:
            name: b
            namespace: b-ns
            labels: {b-l1: b-l2, b-l3: b-l4}
            annotations: {b-a1: b-a2, b-a3: b-a4}
            created: 2026-01-01T00:00:02Z
          target: bs.group
          phase: pending
          priority: 8
          finishedAt: 2026-01-01T00:00:03Z
        - meta:
            name: c
            namespace: c-ns
            labels: {c-l1: c-l2, c-l3: c-l4}
            annotations: {c-a1: c-a2, c-a3: c-a4}
            created: 2026-01-01T00:00:04Z
          target: cs.group
          phase: running
          priority: 2147483647
          startedAt: 2026-01-01T00:00:05Z
        - meta:
            name: d
            namespace: d-ns
            labels: {d-l1: d-l2, d-l3: d-l4}
            annotations: {d-a1: d-a2, d-a3: d-a4}
            created: 2026-01-01T00:00:06Z
          target: ds.group
          phase: running
          priority: 9
          startedAt: 2026-01-01T00:00:07Z
        - meta:
            name: e
            namespace: e-ns
            labels: {e-l1: e-l2, e-l3: e-l4}
            annotations: {e-a1: e-a2, e-a3: e-a4}
            created: 2026-01-01T00:00:08Z
          target: es.group
          phase: succeeded
          priority: -2147483648
          startedAt: 2026-01-01T00:00:09Z
          finishedAt: 2026-01-01T00:00:10Z
        - meta:
            name: f
            namespace: f-ns
            labels: {f-l1: f-l2, f-l3: f-l4}
            annotations: {f-a1: f-a2, f-a3: f-a4}
            created: 2026-01-01T00:00:11Z
          target: fs.group
          phase: failed
          priority: 10
          startedAt: 2026-01-01T00:00:12Z
          finishedAt: 2026-01-01T00:00:13Z
    expect:
      promote: [b, a]
      pause: [c, d]
      why:
        reason: Echoed
        message: 'größer ✓'
        recheckAt: 2200-01-01T00:00:00Z
        extra:
          Context: '{"Now":"2026-01-01T00:00:14Z","Settings":{"Answer":{"Pause":["c","d"],"Promote":["b","a"],"Why":{"Message":"größer ✓","Reason":"Echoed","RecheckAt":"2200-01-01T00:00:00Z"}}},"References":{"r1":{"r2":1},"r3":[2]},"Extra":{"e1":"e2","e3":"e4"}}'
          Migrations: '[{"Meta":{"Name":"a","Namespace":"a-ns","Labels":{"a-l1":"a-l2","a-l3":"a-l4"},"Annotations":{"a-a1":"a-a2","a-a3":"a-a4"},"Created":"2026-01-01T00:00:01Z"},"Target":"as.group","Phase":"pending","Priority":-7,"StartedAt":null,"FinishedAt":null},{"Meta":{"Name":"b","Namespace":"b-ns","Labels":{"b-l1":"b-l2","b-l3":"b-l4"},"Annotations":{"b-a1":"b-a2","b-a3":"b-a4"},"Created":"2026-01-01T00:00:02Z"},"Target":"bs.group","Phase":"pending","Priority":8,"StartedAt":null,"FinishedAt":"2026-01-01T00:00:03Z"},{"Meta":{"Name":"c","Namespace":"c-ns","Labels":{"c-l1":"c-l2","c-l3":"c-l4"},"Annotations":{"c-a1":"c-a2","c-a3":"c-a4"},"Created":"2026-01-01T00:00:04Z"},"Target":"cs.group","Phase":"running","Priority":2147483647,"StartedAt":"2026-01-01T00:00:05Z","FinishedAt":null},{"Meta":{"Name":"d","Namespace":"d-ns","Labels":{"d-l1":"d-l2","d-l3":"d-l4"},"Annotations":{"d-a1":"d-a2","d-a3":"d-a4"},"Created":"2026-01-01T00:00:06Z"},"Target":"ds.group","Phase":"running","Priority":9,"StartedAt":"2026-01-01T00:00:07Z","FinishedAt":null},{"Meta":{"Name":"e","Namespace":"e-ns","Labels":{"e-l1":"e-l2","e-l3":"e-l4"},"Annotations":{"e-a1":"e-a2","e-a3":"e-a4"},"Created":"2026-01-01T00:00:08Z"},"Target":"es.group","Phase":"succeeded","Priority":-2147483648,"StartedAt":"2026-01-01T00:00:09Z","FinishedAt":"2026-01-01T00:00:10Z"},{"Meta":{"Name":"f","Namespace":"f-ns","Labels":{"f-l1":"f-l2","f-l3":"f-l4"},"Annotations":{"f-a1":"f-a2","f-a3":"f-a4"},"Created":"2026-01-01T00:00:11Z"},"Target":"fs.group","Phase":"failed","Priority":10,"StartedAt":"2026-01-01T00:00:12Z","FinishedAt":"2026-01-01T00:00:13Z"}]'
  - name: 'lists are empty'
    request: {context: {settings: {Answer: {Promote: [], Pause: []}}}, migrations: []}
    expect: {promote: [], pause: [], why: {extra: {Migrations: '[]'}}}
  - name: 'an error is returned'
    request: {context: {settings: {Error: refused}}}
    expectFault: PluginError
