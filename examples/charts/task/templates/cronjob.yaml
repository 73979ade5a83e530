apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}
spec:
  schedule: {{ quote .Values.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
      template:
        spec:
          automountServiceAccountToken: false
          restartPolicy: Never
          containers:
            - name: task
              image: {{ quote .Values.image }}
              command: {{ toJson .Values.command }}
