apiVersion: trimtab.dev/v1alpha1
kind: DecisionPolicy
metadata: {name: promotion}
spec:
  decision: promotion
  plugin: builtin:maintenance-window
  settings: {maxConcurrent: 2}
