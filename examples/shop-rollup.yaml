apiVersion: trimtab.dev/v1alpha1
kind: StatusRollup
metadata: {name: shop}
spec:
  sources:
    - {name: Database, apiVersion: apps/v1, kind: StatefulSet, namespace: default, objectName: db}
