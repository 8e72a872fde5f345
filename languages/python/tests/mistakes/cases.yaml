decision: batch
plugin: file:plugin.wasm
cases:
  - name: strptime
    request: {replicas: 10, context: {settings: {use: strptime}}}
    expect: {why: {message: '2026-01-10'}}
  - name: most_common
    request: {replicas: 10, context: {settings: {use: most_common}}}
    expect: {why: {message: 'b'}}
  - name: ascii
    request: {replicas: 10, context: {settings: {use: ascii}}}
    expect: {why: {message: 'text'}}
  - name: idna
    request: {replicas: 10, context: {settings: {use: idna}}}
    expect: {why: {message: 'text'}}
  - name: latin-1
    request: {replicas: 10, context: {settings: {use: latin-1}}}
    expect: {why: {message: 'text'}}
  - name: unicode_escape
    request: {replicas: 10, context: {settings: {use: unicode_escape}}}
    expect: {why: {message: 'text'}}
  - name: utf-8-sig
    request: {replicas: 10, context: {settings: {use: utf-8-sig}}}
    expect: {why: {message: 'text'}}
  - name: utf-16
    request: {replicas: 10, context: {settings: {use: utf-16}}}
    expect: {why: {message: 'text'}}
