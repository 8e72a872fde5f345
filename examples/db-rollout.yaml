apiVersion: trimtab.dev/v1alpha1
kind: BatchRollout
metadata: {name: db}
spec:
  statefulSet: db
  batches: [{replicas: 1}, {replicas: "20%"}, {replicas: "50%"}, {}]
  progressDeadlineSeconds: 5    # short for the demo; the default is 600
  onFailure: Rollback
