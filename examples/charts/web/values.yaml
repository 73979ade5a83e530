replicas: 1
image:
  repository: nginxinc/nginx-unprivileged
  tag: "1.29"
port: 8080
existingSecret: ""
env: {}
resources:
  requests:
    cpu: 10m
    memory: 32Mi
