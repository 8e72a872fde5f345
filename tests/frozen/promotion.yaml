# Partly model-transcribed from the test tables of Kubernetes' storage version migrator.
decision: promotion
plugin: file:promotion.wasm
cases:
  - name: lone-pending
    request:
      migrations:
        - {meta: {name: amber, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
    expect: {promote: [amber]}
  - name: active-run-left-alone
    request:
      migrations:
        - {meta: {name: cedar, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: running}
    expect: {promote: []}
  - name: failure-released
    request:
      migrations:
        - {meta: {name: fern, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: failed}
    expect: {promote: []}
  - name: earlier-creation-beats-name-and-list-order
    request:
      migrations:
        - {meta: {name: hazel, created: "2026-01-10T13:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: ivy, created: "2026-01-10T11:00:00Z"}, target: lanterns.harbor.test, phase: pending}
    expect: {promote: [ivy]}
  - name: ten-requests-at-once
    request:
      migrations:
        - {meta: {name: reed-0, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-1, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-2, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-3, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-4, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-5, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-6, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-7, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-8, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: reed-9, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
    expect: {promote: [reed-0]}
  - name: nothing-requested
    request: {migrations: []}
    expect: {promote: []}
  - name: active-run-blocks-older-listed-before
    request:
      migrations:
        - {meta: {name: nettle, created: "2026-01-10T11:00:00Z"}, target: lanterns.harbor.test, phase: pending}
        - {meta: {name: oak, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: running}
    expect: {promote: []}
  - name: active-run-blocks-older-listed-after
    request:
      migrations:
        - {meta: {name: oak, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: running}
        - {meta: {name: nettle, created: "2026-01-10T11:00:00Z"}, target: lanterns.harbor.test, phase: pending}
    expect: {promote: []}
  - name: cleanup-while-another-runs
    request:
      migrations:
        - {meta: {name: rowan, created: "2026-01-10T10:00:00Z"}, target: lanterns.harbor.test, phase: succeeded}
        - {meta: {name: sage, created: "2026-01-10T11:00:00Z"}, target: lanterns.harbor.test, phase: running}
        - {meta: {name: thyme, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: pending}
    expect: {promote: []}
  - name: several-cleanups
    request:
      migrations:
        - {meta: {name: vetch, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: succeeded}
        - {meta: {name: willow, created: "2026-01-10T12:00:00Z"}, target: lanterns.harbor.test, phase: failed}
    expect: {promote: []}
  - name: one-per-target-sorted-by-name
    request:
      migrations:
        - {meta: {name: zinc, created: "2026-01-10T01:00:00Z"}, target: a, phase: pending}
        - {meta: {name: lead, created: "2026-01-10T02:00:00Z"}, target: a, phase: pending}
        - {meta: {name: iron, created: "2026-01-10T03:00:00Z"}, target: b, phase: pending}
        - {meta: {name: tin}, target: c, phase: running}
        - {meta: {name: gold}, target: c, phase: pending}
    expect: {promote: [iron, zinc], pause: []}
  - name: ties-go-to-the-bytewise-lowest-name
    request:
      migrations:
        - {meta: {name: m-9}, target: a, phase: pending}
        - {meta: {name: m-10}, target: a, phase: pending}
    expect: {promote: [m-10]}
  - name: priority-is-ignored
    request:
      migrations:
        - {meta: {name: late, created: "2026-01-10T02:00:00Z"}, target: a, phase: pending, priority: 9}
        - {meta: {name: early, created: "2026-01-10T01:00:00Z"}, target: a, phase: pending}
    expect: {promote: [early]}
  - name: settings-are-refused
    request: {context: {settings: {strict: true}}}
    expectFault: PluginError
