apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {message: {{ .Values.message | quote }}}
---
# Its name changes with the message, so every upgrade has something to wait for and something to delete.
apiVersion: v1
kind: Pod
metadata: {name: app-{{ .Values.message }}}
spec:
  containers: [{name: app, image: sim.test/ok}]
