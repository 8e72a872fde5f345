decision: conditions
plugin: file:plugin.wasm
cases:
  - name: a source that is down shows
    request:
      sources: [{name: api, conditions: [{type: Available, status: "False"}]}]
    expect:
      conditions: [{type: Available, status: "False"}, {type: Degraded, status: "True"}]
