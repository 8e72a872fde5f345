# A StatefulSet, and the BatchRollout that lets each new template out to one pod first, and then to the rest.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  replicas: 4
  serviceName: web
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: "nginx:1.27"}]
---
apiVersion: trimtab.dev/v1alpha1
kind: BatchRollout
metadata: {name: web}
spec:
  statefulSet: web
  batches: [{replicas: 1}, {}]
