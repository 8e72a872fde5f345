decision: placement
plugin: 'file:plugin.wasm'
cases:
  - name: 'every field arrives, and every field of the answer returns'
    request:
      context:
        now: 2026-01-01T00:00:03Z
        settings:
          Answer:
            Placement: suspend
            Overrides: [{Path: /spec/replicas, Value: 0}, {Path: /spec/note, Value: {a: [b]}}]
            Why: {Reason: Echoed, Message: 'größer ✓', RecheckAt: 2200-01-01T00:00:00Z}
        references: {r1: {r2: 1}, r3: [2]}
        extra: {e1: e2, e3: e4}
      standby:
        name: st
        namespace: st-ns
        labels: {st-l1: st-l2, st-l3: st-l4}
        annotations: {st-a1: st-a2, st-a3: st-a4}
        created: 2026-01-01T00:00:01Z
      object:
        group: apps
        kind: Deployment
        meta:
          name: ob
          namespace: ob-ns
          labels: {ob-l1: ob-l2, ob-l3: ob-l4}
          annotations: {ob-a1: ob-a2, ob-a3: ob-a4}
          created: 2026-01-01T00:00:02Z
        owner: Shop.example.test
        manifest: {spec: {replicas: 3}}
    expect:
      placement: {suspend: [{path: /spec/replicas, value: 0}, {path: /spec/note, value: {a: [b]}}]}
      why:
        reason: Echoed
        message: 'größer ✓'
        recheckAt: 2200-01-01T00:00:00Z
        extra:
          Context: '{"Now":"2026-01-01T00:00:03Z","Settings":{"Answer":{"Overrides":[{"Path":"/spec/replicas","Value":0},{"Path":"/spec/note","Value":{"a":["b"]}}],"Placement":"suspend","Why":{"Message":"größer ✓","Reason":"Echoed","RecheckAt":"2200-01-01T00:00:00Z"}}},"References":{"r1":{"r2":1},"r3":[2]},"Extra":{"e1":"e2","e3":"e4"}}'
          Standby: '{"Name":"st","Namespace":"st-ns","Labels":{"st-l1":"st-l2","st-l3":"st-l4"},"Annotations":{"st-a1":"st-a2","st-a3":"st-a4"},"Created":"2026-01-01T00:00:01Z"}'
          Object: '{"Group":"apps","Kind":"Deployment","Meta":{"Name":"ob","Namespace":"ob-ns","Labels":{"ob-l1":"ob-l2","ob-l3":"ob-l4"},"Annotations":{"ob-a1":"ob-a2","ob-a3":"ob-a4"},"Created":"2026-01-01T00:00:02Z"},"Owner":"Shop.example.test","Manifest":{"spec":{"replicas":3}}}'
  - name: 'an object without an owner is copied'
    request:
      context: {settings: {Answer: {Placement: copy}}}
      object:
        group: ''
        kind: Secret
        meta:
          name: ob
          namespace: ob-ns
          labels: {ob-l1: ob-l2, ob-l3: ob-l4}
          annotations: {ob-a1: ob-a2, ob-a3: ob-a4}
          created: 2026-01-01T00:00:04Z
        manifest: {type: Opaque}
    expect:
      placement: copy
      why:
        extra:
          Object: '{"Group":"","Kind":"Secret","Meta":{"Name":"ob","Namespace":"ob-ns","Labels":{"ob-l1":"ob-l2","ob-l3":"ob-l4"},"Annotations":{"ob-a1":"ob-a2","ob-a3":"ob-a4"},"Created":"2026-01-01T00:00:04Z"},"Owner":null,"Manifest":{"type":"Opaque"}}'
  - name: 'an object is stashed'
    request: {context: {settings: {Answer: {Placement: stash}}}}
    expect: {placement: stash}
  - name: 'an object is skipped'
    request: {context: {settings: {Answer: {Placement: skip}}}}
    expect: {placement: skip}
  - name: 'overrides without suspend are an error'
    request:
      context: {settings: {Answer: {Placement: skip, Overrides: [{Path: /spec/replicas, Value: 0}]}}}
    expectFault: PluginError
  - name: 'an error is returned'
    request: {context: {settings: {Error: refused}}}
    expectFault: PluginError
