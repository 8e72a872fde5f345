# Partly model-transcribed from the test tables of OpenShift's library-go.
decision: conditions
plugin: file:conditions.wasm
cases:
  - name: nothing-reported
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources: []
    expect: {conditions: [{type: Degraded, status: Unknown, reason: NoData}]}
  - name: fresh-healthy
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "False", message: "api note", since: "2026-01-10T13:59:58Z"}]}
    expect: {conditions: [{type: Degraded, status: "False", reason: AsExpected}]}
  - name: young-failure-held-back
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "True", message: "api note", since: "2026-01-10T13:59:58Z"}]}
    expect: {conditions: [{type: Degraded, status: "False", reason: AsExpected}]}
  - name: old-failure-surfaces
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "True", message: "api note", since: "2026-01-10T13:57:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: Api}]}
  - name: old-first-of-two
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "True", message: "api note", since: "2026-01-10T13:57:00Z"}]}
        - {name: Bus, level: 1, conditions: [{type: Degraded, status: "False", since: "2026-01-09T14:00:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: Api}]}
  - name: young-last-of-two
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "False", since: "2026-01-09T14:00:00Z"}]}
        - {name: Bus, level: 1, conditions: [{type: Degraded, status: "True", message: "bus slow", since: "2026-01-10T13:59:58Z"}]}
    expect: {conditions: [{type: Degraded, status: "False", reason: AsExpected}]}
  - name: several-young-failures
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "False", since: "2026-01-09T14:00:00Z"}]}
        - {name: Bus, level: 1, conditions: [{type: Degraded, status: "True", message: "bus slow\nbus full", since: "2026-01-10T13:59:58Z"}]}
        - {name: Cache, level: 2, conditions: [{type: Degraded, status: "False", message: "cache note", since: "2026-01-10T13:57:00Z"}]}
        - {name: Dns, level: 3, conditions: [{type: Degraded, status: "True", message: "dns note", since: "2026-01-10T13:59:58Z"}]}
    expect: {conditions: [{type: Degraded, status: "False", reason: AsExpected}]}
  - name: old-failure-exposes-young-one
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "False", since: "2026-01-09T14:00:00Z"}]}
        - {name: Bus, level: 1, conditions: [{type: Degraded, status: "True", message: "bus slow\nbus full", since: "2026-01-10T13:59:58Z"}]}
        - {name: Cache, level: 2, conditions: [{type: Degraded, status: "False", message: "cache note", since: "2026-01-10T13:57:00Z"}]}
        - {name: Dns, level: 3, conditions: [{type: Degraded, status: "True", message: "dns note", since: "2026-01-10T13:57:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: "Bus::Dns"}]}
  - name: progressing-is-immediate
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Progressing, status: "True", message: "api note", since: "2026-01-10T13:59:58Z"}]}
    expect: {conditions: [{type: Progressing, status: "True", reason: Api}]}
  - name: outage-is-immediate
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Available, status: "False", message: "api note", since: "2026-01-10T13:59:58Z"}]}
    expect: {conditions: [{type: Available, status: "False", reason: Api}]}
  - name: failure-beats-unknown
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Available, status: "False", reason: Down, message: "api note", since: "2026-01-10T13:59:58Z"}]}
        - {name: Bus, level: 1, conditions: [{type: Available, status: Unknown, message: "no answer", since: "2026-01-10T13:59:58Z"}]}
    expect: {conditions: [{type: Available, status: "False", reason: "Api_Down::Bus"}]}
  - name: old-unknown-lets-young-failure-through
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: Unknown, since: "2026-01-10T13:57:00Z"}]}
        - {name: Bus, level: 1, conditions: [{type: Degraded, status: "True", since: "2026-01-10T13:59:58Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: "Api::Bus"}]}
  - name: exact-threshold-still-held
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "True", message: "api note", since: "2026-01-10T13:58:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "False", reason: AsExpected}]}
  - name: repeated-lines-collapse
    request:
      context: {now: "2026-01-10T14:00:00Z"}
      sources:
        - {name: Api, level: 0, conditions: [{type: Degraded, status: "True", message: "api note\napi note", since: "2026-01-10T13:57:00Z"}]}
    expect: {conditions: [{type: Degraded, status: "True", reason: Api}]}
  - name: asks-again-when-the-inertia-ends
    request:
      context: {now: "2026-01-10T14:00:00Z", settings: {inertiaSeconds: 30}}
      sources: [{name: Api, conditions: [{type: Degraded, status: "True", since: "2026-01-10T13:59:50Z"}]}]
    expect: {why: {recheckAt: "2026-01-10T14:00:21Z"}}
  - name: sorted-by-name-and-made-legal
    request:
      sources:
        - {name: web-1, level: 0, conditions: [{type: Available, status: Unknown, reason: no data, message: "a\nb\na"}]}
        - {name: Api, level: 1, conditions: [{type: Available, status: Unknown, message: c}]}
    expect: {conditions: [{type: Available, status: Unknown, reason: "Api::web_1_no_data", message: "Api: c\nweb-1: a\nweb-1: b"}]}
