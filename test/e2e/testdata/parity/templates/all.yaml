{{- $stored := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  annotations:
    reused: {{ not (empty $stored) | quote }}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $stored }}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: {{ .Release.Name }}-{{ .Release.IsInstall | ternary "first" "later" }}
      annotations:
        served: {{ .Capabilities.APIVersions.Has "parity.test/v1/Part" | quote }}
    data:
      script: |
        echo {{ .Release.Service }} {{ .Release.Revision }} {{ .Capabilities.KubeVersion.Minor }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  publishNotReadyAddresses: true
  ports:
    - {name: web, port: 80}
    {{- if .Release.IsInstall }}
    - {name: setup, port: 81}
    {{- end }}
---
apiVersion: parity.test/v1
kind: Part
metadata:
  name: {{ .Release.Name }}
spec:
  mode: 0755
  large: 9007199254740993
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
spec:
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: migrate, image: "migrate:{{ .Release.Revision }}"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-scaffold
  annotations:
    helm.sh/hook: pre-install,post-upgrade
    helm.sh/hook-delete-policy: hook-succeeded
