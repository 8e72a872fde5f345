decision: conditions
plugin: 'file:plugin.wasm'
cases:
  - name: 'every field arrives, and every field of the answer returns'
    request:
      context:
        now: 2026-01-01T00:00:12Z
        settings:
          Answer:
            Conditions:
              - {Type: F, Status: 'False', Reason: FReason, Message: 'F message'}
              - {Type: G, Status: Unknown, Reason: GReason, Message: 'G message'}
              - {Type: H, Status: 'True', Reason: HReason, Message: 'H message'}
            Why: {Reason: Echoed, Message: 'größer ✓', RecheckAt: 2200-01-01T00:00:00Z}
        references: {r1: {r2: 1}, r3: [2]}
        extra: {e1: e2, e3: e4}
      rollup:
        name: ro
        namespace: ro-ns
        labels: {ro-l1: ro-l2, ro-l3: ro-l4}
        annotations: {ro-a1: ro-a2, ro-a3: ro-a4}
        created: 2026-01-01T00:00:01Z
      sources:
        - name: first
          level: 3
          critical: true
          objects:
            - name: a
              namespace: a-ns
              labels: {a-l1: a-l2, a-l3: a-l4}
              annotations: {a-a1: a-a2, a-a3: a-a4}
              created: 2026-01-01T00:00:02Z
            - name: b
              namespace: b-ns
              labels: {b-l1: b-l2, b-l3: b-l4}
              annotations: {b-a1: b-a2, b-a3: b-a4}
              created: 2026-01-01T00:00:03Z
          conditions:
            - {type: A, status: 'True', reason: AReason, message: 'A message', since: 2026-01-01T00:00:04Z}
            - {type: B, status: 'False', reason: BReason, message: 'B message', since: 2026-01-01T00:00:05Z}
          changes: [2026-01-01T00:00:06Z, 2026-01-01T00:00:07Z]
        - name: second
          level: 4
          critical: false
          objects: []
          conditions:
            - {type: C, status: Unknown, reason: CReason, message: 'C message', since: 2026-01-01T00:00:08Z}
          changes: [2026-01-01T00:00:09Z]
      previous:
        - {type: D, status: Unknown, reason: DReason, message: 'D message', since: 2026-01-01T00:00:10Z}
        - {type: E, status: 'True', reason: EReason, message: 'E message', since: 2026-01-01T00:00:11Z}
    expect:
      conditions:
        - {type: F, status: 'False', reason: FReason, message: 'F message'}
        - {type: G, status: Unknown, reason: GReason, message: 'G message'}
        - {type: H, status: 'True', reason: HReason, message: 'H message'}
      why:
        reason: Echoed
        message: 'größer ✓'
        recheckAt: 2200-01-01T00:00:00Z
        extra:
          Context: '{"Now":"2026-01-01T00:00:12Z","Settings":{"Answer":{"Conditions":[{"Message":"F message","Reason":"FReason","Status":"False","Type":"F"},{"Message":"G message","Reason":"GReason","Status":"Unknown","Type":"G"},{"Message":"H message","Reason":"HReason","Status":"True","Type":"H"}],"Why":{"Message":"größer ✓","Reason":"Echoed","RecheckAt":"2200-01-01T00:00:00Z"}}},"References":{"r1":{"r2":1},"r3":[2]},"Extra":{"e1":"e2","e3":"e4"}}'
          Rollup: '{"Name":"ro","Namespace":"ro-ns","Labels":{"ro-l1":"ro-l2","ro-l3":"ro-l4"},"Annotations":{"ro-a1":"ro-a2","ro-a3":"ro-a4"},"Created":"2026-01-01T00:00:01Z"}'
          Sources: '[{"Name":"first","Level":3,"Critical":true,"Objects":[{"Name":"a","Namespace":"a-ns","Labels":{"a-l1":"a-l2","a-l3":"a-l4"},"Annotations":{"a-a1":"a-a2","a-a3":"a-a4"},"Created":"2026-01-01T00:00:02Z"},{"Name":"b","Namespace":"b-ns","Labels":{"b-l1":"b-l2","b-l3":"b-l4"},"Annotations":{"b-a1":"b-a2","b-a3":"b-a4"},"Created":"2026-01-01T00:00:03Z"}],"Conditions":[{"Type":"A","Status":"True","Reason":"AReason","Message":"A message","Since":"2026-01-01T00:00:04Z"},{"Type":"B","Status":"False","Reason":"BReason","Message":"B message","Since":"2026-01-01T00:00:05Z"}],"Changes":["2026-01-01T00:00:06Z","2026-01-01T00:00:07Z"]},{"Name":"second","Level":4,"Critical":false,"Objects":[],"Conditions":[{"Type":"C","Status":"Unknown","Reason":"CReason","Message":"C message","Since":"2026-01-01T00:00:08Z"}],"Changes":["2026-01-01T00:00:09Z"]}]'
          Previous: '[{"Type":"D","Status":"Unknown","Reason":"DReason","Message":"D message","Since":"2026-01-01T00:00:10Z"},{"Type":"E","Status":"True","Reason":"EReason","Message":"E message","Since":"2026-01-01T00:00:11Z"}]'
  - name: 'lists are empty'
    request: {context: {settings: {Answer: {Conditions: []}}}, sources: [], previous: []}
    expect: {conditions: [], why: {extra: {Sources: '[]', Previous: '[]'}}}
  - name: 'a condition without a status is an error'
    request: {context: {settings: {Answer: {Conditions: [{Type: A, Reason: B}]}}}}
    expectFault: PluginError
  - name: 'an error is returned'
    request: {context: {settings: {Error: refused}}}
    expectFault: PluginError
