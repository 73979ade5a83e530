{{- if .Values.monitoring.prometheus }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "headway.metadata" . }}
spec:
  selector:
    matchLabels:
      {{- include "headway.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # Keeps the namespace of a release from being replaced by that of the controller.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "headway.metadata" . }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.grafana }}
---
apiVersion: v1
kind: ConfigMap
{{ include "headway.metadata" . }}
    grafana_dashboard: "1"
data:
  headway.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
