# The image that the Dockerfile builds.
image: headway:dev
imagePullSecrets: []
# One replica leads; the others stand by.
replicas: 1
# builtin: Headway fetches charts. external: Flux's source-controller does.
sources: builtin
# Selects the objects of this shard, as in "sharding.fluxcd.io/key=a".
watchLabelSelector: ""
# Further arguments of `headway controller`.
extraArgs: []

rbac:
  # cluster-admin: a release that names no ServiceAccount runs as the controller.
  # confined: every release runs as a ServiceAccount of its own namespace.
  mode: cluster-admin
  # The ServiceAccount of releases that name none, when confined.
  defaultServiceAccount: default
  # ClusterRoles besides headway-application that ApplicationDefinitions may name, when confined.
  applicationRoles: []
  # Installs the ClusterRoles for tenants and Applications. Set it to false for all shards but one.
  sharedRoles: true
  # Adds HelmReleases and sources to the view, edit and admin roles.
  aggregateReleases: false

networkPolicy:
  enabled: true
  # Peers that may download artifacts, besides the Pods of this namespace.
  artifactPeers: []

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus Operator.
  prometheus: false
  # A ConfigMap that Grafana's dashboard sidecar loads.
  grafana: false

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    # Above what three runaway templates can hold, so that they are stopped before the container is.
    memory: 2Gi
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# A cloud identity needs these. On Azure the Pod also needs the label azure.workload.identity/use: "true".
serviceAccountAnnotations: {}
podLabels: {}
# Further entries of the container's env, such as HTTPS_PROXY and NO_PROXY.
extraEnv: []
