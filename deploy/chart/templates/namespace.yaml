{{- if .Values.renderNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  {{- include "trimtab.labels" (list . (dict "pod-security.kubernetes.io/enforce" "restricted")) | nindent 2 }}
{{- end }}
