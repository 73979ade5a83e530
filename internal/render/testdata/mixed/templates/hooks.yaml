# Nothing but a comment.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    helm.sh/hook: pre-install, Pre-Upgrade
    helm.sh/hook-weight: "-5"
    helm.sh/hook-delete-policy: hook-succeeded,before-hook-creation
spec:
  template:
    spec:
      containers:
        - name: migrate
          image: nginx:1
---
apiVersion: v1
kind: Secret
metadata:
  name: beside-hooks
---
apiVersion: v1
kind: Secret
metadata:
  name: early
  annotations:
    helm.sh/hook: pre-install
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dropped
  annotations:
    helm.sh/hook: crd-install
