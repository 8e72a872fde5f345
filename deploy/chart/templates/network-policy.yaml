{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "trimtab.metadata" (list . dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: trimtab}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 9464, protocol: TCP}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  # With no rules of yours it allows all, so that the host also works in a namespace that denies by default.
  egress: {{- .Values.networkPolicy.egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
