decision: placement
plugin: file:plugin.wasm
cases:
  - name: a workload waits in a stash
    request: {object: {group: apps, kind: Deployment}}
    expect: {placement: stash}
  - name: a Secret is copied
    request: {object: {kind: Secret}}
    expect: {placement: copy}
