{{/* A cluster has one host, so nothing is named after the release. */}}
{{- define "trimtab.metadata" -}}
name: trimtab
namespace: {{ .Release.Namespace | quote }}
labels:
  app.kubernetes.io/name: trimtab
{{- end }}

{{- define "trimtab.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: trimtab, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
