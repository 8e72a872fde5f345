apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "trimtab.metadata" (list . dict) | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{- include "trimtab.strings" . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "trimtab.metadata" (list . dict) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "trimtab.metadata" (list . dict) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab}
{{ include "trimtab.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "trimtab.clusterMetadata" (list . "trimtab") }}
rules:
  - {apiGroups: [trimtab.dev], resources: [decisionpolicies], verbs: [get, list, watch]}
  - {apiGroups: [trimtab.dev], resources: [decisionpolicies/status], verbs: [update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- if has "migration" .Values.controllers }}
  # migration
  - {apiGroups: [trimtab.dev], resources: [storagemigrations], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [trimtab.dev], resources: [storagemigrations/status], verbs: [update]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions/status], verbs: [patch]}
  - {apiGroups: [storagemigration.k8s.io], resources: [storageversionmigrations], verbs: [list]}
  {{- end }}
  {{- if has "rollout" .Values.controllers }}
  # rollout
  - {apiGroups: [trimtab.dev], resources: [batchrollouts], verbs: [get, list, watch, patch]}
  - {apiGroups: [trimtab.dev], resources: [batchrollouts/status], verbs: [update]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  {{- if .Values.rbac.evictions }}
  # rollout: evictions
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
  {{- if .Values.rbac.hooks }}
  # rollout: hooks
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
  {{- end }}
  {{- end }}
  {{- if has "rollup" .Values.controllers }}
  # rollup
  - {apiGroups: [trimtab.dev], resources: [statusrollups], verbs: [get, list, watch]}
  - {apiGroups: [trimtab.dev], resources: [statusrollups/status], verbs: [update]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
  {{- if has "driver" .Values.controllers }}
  # driver
  - {apiGroups: [trimtab.dev], resources: [storagedrivers], verbs: [get, list, watch, patch]}
  - {apiGroups: [trimtab.dev], resources: [storagedrivers/status], verbs: [update]}
  - {apiGroups: [""], resources: [nodes, persistentvolumes, pods], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, volumeattachments], verbs: [get, list, watch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents], verbs: [list, watch]}
  - {apiGroups: [config.openshift.io], resources: [clusterversions, featuregates, infrastructures], verbs: [list, watch]}
  {{- end }}
  {{- if or (has "rollup" .Values.controllers) (has "driver" .Values.controllers) }}
  # rollup and driver: to find what would go with an object that they delete
  - {apiGroups: [""], resources: [namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list]}
  {{- end }}
  {{- if has "standby" .Values.controllers }}
  # standby
  - {apiGroups: [trimtab.dev], resources: [standbys], verbs: [get, list, watch]}
  - {apiGroups: [trimtab.dev], resources: [standbys/status], verbs: [update]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  {{- end }}
---
# What the host may touch on its users' behalf: the rules of every ClusterRole with this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "trimtab.clusterMetadata" (list . "trimtab-targets") }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {trimtab.dev/aggregate-to-host: "true"}
---
# Bound by itself, and not labelled. If a member goes just as its aggregate does, as in an uninstall,
# Kubernetes' write of the new rules can create the aggregate again.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "trimtab.clusterMetadata" (list . "trimtab-granted") }}
rules:
  {{- if not (or .Values.rbac.grantEverything .Values.rbac.extraRules) }} []{{ end }}
  {{- if .Values.rbac.grantEverything }}
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
  - {nonResourceURLs: ["*"], verbs: ["*"]}
  {{- end }}
  {{- range .Values.rbac.extraRules }}
  - {{ toJson . }}
  {{- end }}
{{- range list "trimtab" "trimtab-targets" "trimtab-granted" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "trimtab.clusterMetadata" (list $ .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ . }}}
{{ include "trimtab.subjects" $ }}
{{- end }}
