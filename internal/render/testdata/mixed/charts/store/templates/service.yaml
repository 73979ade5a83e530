apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
  annotations:
    zone: {{ .Values.global.zone }}
    helm.sh/resource-policy: keep
spec:
  ports:
    - port: {{ .Values.address.port }}
