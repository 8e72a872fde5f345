decision: driver
plugin: file:plugin.wasm
cases:
  - name: one node is enough by default
    request: {cluster: {nodes: [{count: 1}]}}
    expect: {verdict: run}
  - name: another installer's driver is left alone
    request: {registration: foreign}
    expect: {verdict: conflict}
