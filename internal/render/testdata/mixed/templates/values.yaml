{{- $_ := set .Values "renders" (add1 .Values.renders) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "library.name" . }}
  labels:
  annotations: {}
data:
  numbers: "{{ .Values.integer }} {{ .Values.float }}"
  keywords: "{{ .Chart.Keywords }} {{ sortAlpha .Chart.Keywords }}"
  values: {{ toJson .Values | quote }}
  motd: |
    {{- .Files.Get "files/motd.txt" | nindent 4 }}
  unterminated: |
    the file ends here {{- "" -}}
