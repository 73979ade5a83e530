{{- range $name, $hook := .Values.hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  annotations:
    helm.sh/hook: {{ $hook.events }}
    helm.sh/hook-weight: {{ $hook.weight | default 0 | quote }}
    {{- with $hook.policy }}
    helm.sh/hook-delete-policy: {{ . }}
    {{- end }}
spec:
  backoffLimit: 0
  {{- if hasKey $hook "ttl" }}
  ttlSecondsAfterFinished: {{ $hook.ttl }}
  {{- end }}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hook
          image: {{ $hook.image | default "sim.test/ok:v1" }}
{{- end }}
