{{- range list "pre-install" "pre-upgrade" "pre-rollback" "pre-delete" "post-delete" "test" }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ . }}
  annotations:
    helm.sh/hook: {{ . }}
    {{- if eq . "post-delete" }}
    helm.sh/hook-delete-policy: hook-succeeded
    {{- end }}
spec:
  restartPolicy: Never
  containers: [{name: hook, image: sim.test/ok}]
{{- end }}
{{- range list "post-install" "post-upgrade" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ . }}
  annotations:
    helm.sh/hook: {{ . }}
    {{- if eq . "post-upgrade" }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- end }}
spec:
  {{- if eq . "post-install" }}
  ttlSecondsAfterFinished: 0
  {{- end }}
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: sim.test/ok}]
{{- end }}
{{- with .Values.verify }}
---
apiVersion: v1
kind: Pod
metadata:
  name: verify
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-failed
spec:
  restartPolicy: Never
  containers: [{name: hook, image: sim.test/{{ . }}}]
{{- end }}
