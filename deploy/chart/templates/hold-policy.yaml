{{- $api := include "trimtab.holdPolicyApi" . }}
{{- if and $api .Values.holdPolicy (has "rollout" .Values.controllers) }}
# Keeps a governed StatefulSet held within the very write that would let pods out, with no webhook.
# Kubernetes 1.36 serves MutatingAdmissionPolicy as v1. On 1.34 and 1.35 it is v1beta1, and needs the feature gate
# of that name with --runtime-config=admissionregistration.k8s.io/v1beta1=true.
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
{{ include "trimtab.clusterMetadata" (list . "trimtab-hold") }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [statefulsets]}]
  matchConditions:
    - name: governed
      expression: has(oldObject.metadata.annotations) && 'trimtab.dev/rollout' in oldObject.metadata.annotations
    # This prevents accidents, and is no permission: anyone may name this field manager.
    - name: not-the-host
      expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'trimtab'"
    - name: rolling
      expression: object.spec.updateStrategy.type == 'RollingUpdate'
  variables:
    - name: partition
      expression: >-
        object.spec.template != oldObject.spec.template || object.spec.replicas > oldObject.spec.replicas
        || object.spec.?ordinals.?start.orValue(0) != oldObject.spec.?ordinals.?start.orValue(0)
        ? 1000000 : oldObject.spec.updateStrategy.?rollingUpdate.?partition.orValue(1000000)
  mutations:
    # Not ApplyConfiguration, which fails on a list with duplicate keys, such as two env entries of one name.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}])
          + (has(object.spec.updateStrategy.rollingUpdate) ? []
            : [JSONPatch{op: 'add', path: '/spec/updateStrategy/rollingUpdate', value: {}}])
          + [JSONPatch{op: 'add', path: '/metadata/annotations/trimtab.dev~1rollout',
              value: oldObject.metadata.annotations['trimtab.dev/rollout']},
            JSONPatch{op: 'add', path: '/spec/updateStrategy/rollingUpdate/partition', value: variables.partition}]
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
{{ include "trimtab.clusterMetadata" (list . "trimtab-hold") }}
spec: {policyName: trimtab-hold}
---
# With no pods, Kubernetes makes a new template current at once, whatever the partition.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "trimtab.clusterMetadata" (list . "trimtab-untried-template") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [statefulsets]}]
  matchConditions:
    - name: governed
      expression: has(oldObject.metadata.annotations) && 'trimtab.dev/rollout' in oldObject.metadata.annotations
  validations:
    - expression: object.spec.replicas > 0 || object.spec.template == oldObject.spec.template
      message: a template changed at 0 replicas skips its BatchRollout, and every pod will start on it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "trimtab.clusterMetadata" (list . "trimtab-untried-template") }}
# Deny closes this leak, at the price of refusing such edits.
spec: {policyName: trimtab-untried-template, validationActions: [Warn]}
{{- end }}
