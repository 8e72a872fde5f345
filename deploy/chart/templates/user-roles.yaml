{{- if .Values.rbac.aggregateToDefaultRoles }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-view
  {{- include "trimtab.labels" (list . (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) | nindent 2 }}
rules:
  - {apiGroups: [trimtab.dev], resources: [batchrollouts], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-edit
  {{- include "trimtab.labels" (list . (dict "rbac.authorization.k8s.io/aggregate-to-edit" "true")) | nindent 2 }}
rules:
  - {apiGroups: [trimtab.dev], resources: [batchrollouts], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
{{- end }}
