apiVersion: v2
name: trimtab
description: A Kubernetes operator for risky day-two changes, steered by WebAssembly plugins
type: application
version: 0.1.0
appVersion: 0.1.0
