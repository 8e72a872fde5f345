# Apply this to every cluster of a fleet. Each runs just the drivers that fit it.
apiVersion: trimtab.dev/v1alpha1
kind: StorageDriver
metadata: {name: ebs.csi.aws.com}
spec:
  platforms: [AWS]
  manifests:
    - {configMap: ebs-driver}
    - {configMap: ebs-monitoring, optional: true}
---
apiVersion: trimtab.dev/v1alpha1
kind: StorageDriver
metadata: {name: file.csi.azure.com}
spec:
  platforms: [Azure]
  skipWhen: {azureCloudName: AzureStackCloud}
  manifests: [{configMap: azure-file-driver}]
---
apiVersion: trimtab.dev/v1alpha1
kind: StorageDriver
metadata: {name: scratch.example.test}
spec:
  requiredGate: ScratchVolumes
  manifests: [{configMap: scratch-driver}]
  variables: {TAG: v1.0.0}
  whenSkipped: Remove
  whenDeleted: Remove
