decision: promotion
plugin: builtin:maintenance-window
cases:
  - name: a-second-before-opening
    request:
      context: {now: "2026-01-10T20:59:59Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sat], start: "22:00", end: "04:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
        - {meta: {name: runs}, target: b, phase: running}
    expect: {promote: [], pause: [runs], why: {reason: OutsideWindow, recheckAt: "2026-01-10T21:00:00Z"}}
  - name: at-opening
    request:
      context: {now: "2026-01-10T21:00:00Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sat], start: "22:00", end: "04:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
        - {meta: {name: runs}, target: b, phase: running}
    expect: {promote: [waits], pause: [], why: {reason: InsideWindow, recheckAt: "2026-01-11T03:00:00Z"}}
  - name: past-midnight
    request:
      context: {now: "2026-01-11T02:59:59Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sat], start: "22:00", end: "04:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
        - {meta: {name: runs}, target: b, phase: running}
    expect: {promote: [waits], pause: [], why: {recheckAt: "2026-01-11T03:00:00Z"}}
  - name: at-closing
    request:
      context: {now: "2026-01-11T03:00:00Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sat], start: "22:00", end: "04:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
        - {meta: {name: runs}, target: b, phase: running}
    expect: {promote: [], pause: [runs], why: {recheckAt: "2026-01-17T21:00:00Z"}}
  - name: summer-time
    request:
      context: {now: "2026-07-11T20:00:00Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sat], start: "22:00", end: "04:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
    expect: {promote: [waits], pause: [], why: {recheckAt: "2026-07-12T02:00:00Z"}}
  - name: clocks-go-forward-inside-the-window
    request:
      context: {now: "2026-03-28T21:00:00Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sat], start: "22:00", end: "04:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
    expect: {promote: [waits], pause: [], why: {recheckAt: "2026-03-29T02:00:00Z"}}
  - name: clocks-skip-the-whole-window
    request:
      context: {now: "2026-03-28T12:00:00Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sun], start: "02:00", end: "03:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
    expect: {promote: [], pause: [], why: {recheckAt: "2026-04-05T00:00:00Z"}}
  - name: adjoining-windows-close-once
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {windows: [{days: [sunday], start: "00:00", end: "06:00"}, {days: [Saturday], start: "10:00", end: "24:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
    expect: {promote: [waits], pause: [], why: {recheckAt: "2026-01-11T06:00:00Z"}}
  - name: no-days-is-every-day
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {windows: [{start: "01:00", end: "02:00"}]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
    expect: {promote: [], pause: [], why: {recheckAt: "2026-01-11T01:00:00Z"}}
  - name: unlisted-targets-are-free
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sat], start: "22:00", end: "04:00"}], targets: [b]}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
        - {meta: {name: runs}, target: b, phase: running}
    expect: {promote: [waits], pause: [runs]}
  - name: no-windows-is-always-open
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
        - {meta: {name: runs}, target: b, phase: running}
    expect: {promote: [waits], pause: [], why: {recheckAt: null}}
  - name: priority-then-age-then-name
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {}}
      migrations:
        - {meta: {name: a1, created: "2026-01-10T01:00:00Z"}, target: a, phase: pending}
        - {meta: {name: a2, created: "2026-01-10T02:00:00Z"}, target: a, phase: pending, priority: 5}
        - {meta: {name: b2, created: "2026-01-10T02:00:00Z"}, target: b, phase: pending}
        - {meta: {name: b3, created: "2026-01-10T01:00:00Z"}, target: b, phase: pending}
        - {meta: {name: c2}, target: c, phase: pending}
        - {meta: {name: c1}, target: c, phase: pending}
    expect: {promote: [a2, b3, c1], pause: []}
  - name: slots-go-to-priority
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {maxConcurrent: 2}}
      migrations:
        - {meta: {name: runs}, target: a, phase: running, priority: -1}
        - {meta: {name: blocked}, target: a, phase: pending, priority: 9}
        - {meta: {name: low}, target: b, phase: pending}
        - {meta: {name: high}, target: c, phase: pending, priority: 1}
    expect: {promote: [high], pause: [], why: {reason: AtCapacity}}
  - name: a-lowered-limit-rests-the-least-important
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {maxConcurrent: 1}}
      migrations:
        - {meta: {name: low}, target: a, phase: running}
        - {meta: {name: high}, target: b, phase: running, priority: 1}
    expect: {promote: [], pause: [low]}
  - name: resting-frees-its-slot
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {timeZone: "Europe/Berlin", windows: [{days: [Sat], start: "22:00", end: "04:00"}], targets: [b], maxConcurrent: 1}}
      migrations:
        - {meta: {name: waits}, target: a, phase: pending}
        - {meta: {name: runs}, target: b, phase: running}
    expect: {promote: [waits], pause: [runs]}
  - name: unknown-zone
    request: {context: {now: "2026-01-10T12:00:00Z", settings: {timeZone: "Mars/Olympus"}}, migrations: []}
    expectFault: PluginError
  - name: unknown-day
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {windows: [{days: [Caturday], start: "01:00", end: "02:00"}]}}
      migrations: []
    expectFault: PluginError
  - name: impossible-time
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {windows: [{days: [], start: "24:01", end: "02:00"}]}}
      migrations: []
    expectFault: PluginError
  - name: zero-slots
    request: {context: {now: "2026-01-10T12:00:00Z", settings: {maxConcurrent: 0}}, migrations: []}
    expectFault: PluginError
  - name: a-bare-plural-binds-every-group
    request:
      context: {now: "2026-01-10T12:00:00Z", settings: {targets: [widgets], windows: [{start: "01:00", end: "02:00"}]}}
      migrations:
        - {meta: {name: bound}, target: widgets.example.test}
        - {meta: {name: free}, target: widgetsets.example.test}
    expect: {promote: [free]}
