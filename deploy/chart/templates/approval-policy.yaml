{{- if .Values.approvalPolicy }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "trimtab.clusterMetadata" (list . "trimtab-approver") }}
rules:
  - {apiGroups: [trimtab.dev], resources: [batchrollouts], verbs: [get, list, watch, patch, approve]}
  - {apiGroups: [apps], resources: [daemonsets, statefulsets], verbs: [get]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "trimtab.clusterMetadata" (list . "trimtab-approval") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: [{apiGroups: [trimtab.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [batchrollouts]}]
  variables:
    - name: approval
      expression: object.metadata.?annotations[?'trimtab.dev/approved-revision'].orValue('')
    - name: approves
      expression: >-
        variables.approval != '' && (oldObject == null ||
        variables.approval != oldObject.metadata.?annotations[?'trimtab.dev/approved-revision'].orValue(''))
    # Moving the approval point is approving.
    - name: moves
      expression: >-
        oldObject != null && has(oldObject.spec.batchPartition) &&
        (!has(object.spec.batchPartition) || object.spec.batchPartition > oldObject.spec.batchPartition ||
        object.spec.?batches.orValue([]) != oldObject.spec.?batches.orValue([]) ||
        object.spec.?numBatches.orValue(0) != oldObject.spec.?numBatches.orValue(0))
    # So is letting more revisions go without approval. `dyn` suits a CRD that lacks the field.
    - name: widens
      expression: >-
        oldObject != null &&
        dyn(object.spec).?undoWindow.orValue(0) > dyn(oldObject.spec).?undoWindow.orValue(0)
  validations:
    - expression: >-
        !(variables.approves || variables.moves || variables.widens) ||
        authorizer.group('trimtab.dev').resource('batchrollouts').namespace(request.namespace).name(request.name).check('approve').allowed()
      reason: Forbidden
      message: approving a rollout, moving its approval point or raising its undoWindow takes the verb approve on batchrollouts
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "trimtab.clusterMetadata" (list . "trimtab-approval") }}
spec: {policyName: trimtab-approval, validationActions: [Deny]}
{{- end }}
