{{- define "headway.labels" -}}
app.kubernetes.io/name: headway
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "headway.metadata" -}}
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "headway.labels" . | nindent 4 }}
{{- end }}

{{- define "headway.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ quote .Release.Name }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
