{{- range .Values.objects }}
---
{{ tpl . $ }}
{{- end }}
