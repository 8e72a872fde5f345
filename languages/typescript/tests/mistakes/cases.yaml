decision: batch
plugin: file:plugin.wasm
cases:
  - name: dateAndTime
    request: {replicas: 10, context: {settings: {mistake: dateAndTime}}}
    expect: {why: {message: 'toLocaleString takes no locale or options in a plugin, which has no Intl'}}
  - name: date
    request: {replicas: 10, context: {settings: {mistake: date}}}
    expect: {why: {message: 'toLocaleDateString takes no locale or options in a plugin, which has no Intl'}}
  - name: time
    request: {replicas: 10, context: {settings: {mistake: time}}}
    expect: {why: {message: 'toLocaleTimeString takes no locale or options in a plugin, which has no Intl'}}
  - name: number
    request: {replicas: 10, context: {settings: {mistake: number}}}
    expect: {why: {message: 'toLocaleString takes no locale or options in a plugin, which has no Intl'}}
  - name: compare
    request: {replicas: 10, context: {settings: {mistake: compare}}}
    expect: {why: {message: 'localeCompare takes no locale or options in a plugin, which has no Intl'}}
  - name: noLocale
    request: {replicas: 10, context: {settings: {mistake: noLocale}}}
    expect: {why: {message: '7 -1'}}
  - name: throwObject
    request: {replicas: 10, context: {settings: {mistake: throwObject}}}
    expect: {why: {message: '{"code":1,"message":"frozen"}'}}
  - name: noAnswer
    request: {replicas: 10, context: {settings: {mistake: noAnswer}}}
    expect: {why: {message: 'the answer of decide: expected an object, not undefined'}}
  - name: promise
    request: {replicas: 10, context: {settings: {mistake: promise}}}
    expect: {why: {message: 'the answer of decide: expected an object, not a Promise (a plugin cannot be async)'}}
  - name: noWhy
    request: {replicas: 10, context: {settings: {mistake: noWhy}}}
    expect: {why: {message: 'why: expected an object, not undefined'}}
  - name: noMessage
    request: {replicas: 10, context: {settings: {mistake: noMessage}}}
    expect: {why: {message: 'why.message: expected a string, not undefined'}}
  - name: recheckNumber
    request: {replicas: 10, context: {settings: {mistake: recheckNumber}}}
    expect: {why: {message: 'why.recheckAt: expected a Date, not 5'}}
  - name: noTargets
    request: {replicas: 10, context: {settings: {mistake: noTargets}}}
    expect: {why: {message: 'targets: expected a list, not undefined'}}
  - name: textTarget
    request: {replicas: 10, context: {settings: {mistake: textTarget}}}
    expect: {why: {message: 'targets: expected a whole number of pods, not "3"'}}
  - name: halfTarget
    request: {replicas: 10, context: {settings: {mistake: halfTarget}}}
    expect: {why: {message: 'targets: expected a whole number of pods, not 2.5'}}
  - name: unknownGate
    request: {replicas: 10, context: {settings: {mistake: unknownGate}}}
    expect: {why: {message: 'gate: expected one of proceed, wait, abort, not "go"'}}
  - name: console
    request: {replicas: 10, context: {settings: {mistake: console}}}
    expect: {why: {message: 'fine'}}
