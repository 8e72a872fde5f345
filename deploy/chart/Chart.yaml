apiVersion: v2
name: trimtab
description: A Kubernetes operator for risky day-two changes, steered by WebAssembly plugins
type: application
version: 0.2.0
appVersion: 0.2.0
# The -0 admits versions such as v1.31.4-eks-2d5f260, which Helm takes for pre-releases.
kubeVersion: ">=1.31.0-0"
