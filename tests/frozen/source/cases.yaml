decision: batch
plugin: file:plugin.wasm
cases:
  - name: one canary by default
    request: {replicas: 10}
    expect: {targets: [1, 10], gate: proceed}
  - name: never more canaries than pods
    request: {replicas: 2, context: {settings: {canaries: 3}}}
    expect: {targets: [2, 2]}
