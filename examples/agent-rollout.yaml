apiVersion: trimtab.dev/v1alpha1
kind: BatchRollout
metadata: {name: agent, labels: {order: zone-by-zone}}
spec:
  daemonSet: agent
  batches: [{replicas: 1}, {replicas: "25%"}, {}]
  progressDeadlineSeconds: 5 # short, for the demo
---
apiVersion: trimtab.dev/v1alpha1
kind: DecisionPolicy
metadata: {name: zone-by-zone}
spec:
  decision: batch
  priority: 10
  plugin: builtin:ordered
  settings: {zoneByZone: true}
  selector: {matchLabels: {order: zone-by-zone}}
