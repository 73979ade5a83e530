apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
data:
  team: {{ .Values.global.team }}
  size: {{ .Values.size | quote }}
