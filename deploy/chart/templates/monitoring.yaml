apiVersion: v1
kind: Service
metadata:
  {{- include "trimtab.metadata" (list . dict) | nindent 2 }}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: trimtab}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "trimtab.metadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "trimtab.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- /* After `helm upgrade --reuse-values` from an older chart, the key is absent. */}}
{{- if (.Values.grafanaDashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trimtab-dashboard
  namespace: {{ .Release.Namespace | quote }}
  {{- include "trimtab.labels" (list . .Values.grafanaDashboard.labels) | nindent 2 }}
  {{- with .Values.grafanaDashboard.annotations }}
  annotations: {{- include "trimtab.strings" . | nindent 4 }}
  {{- end }}
data:
  trimtab.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
