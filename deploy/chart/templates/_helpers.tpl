{{/* A map of labels or annotations. Their values are strings, even those that were written as numbers. */}}
{{- define "trimtab.strings" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $strings $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- end }}
{{- toYaml $strings }}
{{- end }}

{{/* An object's labels. It takes the root and the object's own labels. The selectors' label always wins. */}}
{{- define "trimtab.labels" -}}
{{- $labels := dict }}
{{- range list (first .).Values.commonLabels (last .) (dict "app.kubernetes.io/name" "trimtab") }}
{{- range $key, $value := . }}{{ $_ := set $labels $key $value }}{{ end }}
{{- end -}}
labels: {{- include "trimtab.strings" $labels | nindent 2 }}
{{- end }}

{{/* A cluster has one host, so nothing is named after the release. It takes the root and the object's own labels. */}}
{{- define "trimtab.metadata" -}}
name: trimtab
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "trimtab.labels" . }}
{{- end }}

{{/* The metadata of an object that is in no namespace. It takes the root and a name. */}}
{{- define "trimtab.clusterMetadata" -}}
metadata:
  name: {{ last . }}
  {{- include "trimtab.labels" (list (first .) dict) | nindent 2 }}
{{- end }}

{{- define "trimtab.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: trimtab, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{/* The newest API version in which the cluster serves MutatingAdmissionPolicy, or nothing. */}}
{{- define "trimtab.holdPolicyApi" -}}
{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .) }}{{ $api = . }}{{ end }}
{{- end }}
{{- $api }}
{{- end }}

{{/* The size of the state volume. Beside the journal, it has about 1Gi for copies of large plugins. */}}
{{- define "trimtab.stateSize" -}}
{{- with (.Values.journal).size }}
{{- regexFind "[0-9]+" . | mul (hasSuffix "Gi" . | ternary 1024 1) | add 1024 }}Mi
{{- else }}1Gi{{ end }}
{{- end }}
