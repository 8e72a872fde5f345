# The shape of a driver's manifests. The image does not exist.
apiVersion: v1
kind: ConfigMap
metadata: {name: scratch-driver, namespace: trimtab-system}
data:
  driver.yaml: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: scratch-node}
    spec:
      selector: {matchLabels: {app: scratch-node}}
      template:
        metadata: {labels: {app: scratch-node}}
        spec:
          containers: [{name: driver, image: "registry.example/scratch:${TAG}"}]
    ---
    apiVersion: storage.k8s.io/v1
    kind: CSIDriver
    metadata: {name: scratch.example.test}
    spec: {attachRequired: false}
