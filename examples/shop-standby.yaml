apiVersion: trimtab.dev/v1alpha1
kind: Standby
metadata: {name: shop}
spec:
  namespaces: [default]
  destination: {kubeconfigSecret: dr-site}
  prune: true
