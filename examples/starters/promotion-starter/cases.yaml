decision: promotion
plugin: file:plugin.wasm
cases:
  - name: the oldest goes first
    request:
      migrations:
        - {meta: {name: new, created: 2026-01-02T00:00:00Z}, target: secrets}
        - {meta: {name: old, created: 2026-01-01T00:00:00Z}, target: configmaps}
    expect: {promote: [old]}
