# What a platform offers its tenants. The charts come from the HelmRepository in release.yaml.
apiVersion: headwaycd.io/v1alpha1
kind: ApplicationDefinition
metadata:
  name: site
spec:
  names: {kind: Site, plural: sites}
  # With no schema here, a Site takes what the chart's values.schema.json allows.
  release:
    chart:
      spec:
        chart: web
        version: 1.x
        sourceRef: {kind: HelmRepository, name: charts, namespace: default}
    values:
      resources:
        limits:
          memory: 128Mi
---
apiVersion: headwaycd.io/v1alpha1
kind: ApplicationDefinition
metadata:
  name: task
spec:
  names: {kind: Task, plural: tasks}
  # A Task takes these two values and no others.
  schema:
    type: object
    required: [command]
    properties:
      command:
        description: The program and its arguments.
        type: array
        minItems: 1
        items: {type: string}
      schedule:
        description: When to run, in cron's format.
        type: string
        default: "@daily"
  release:
    chart:
      spec:
        chart: task
        version: 1.x
        sourceRef: {kind: HelmRepository, name: charts, namespace: default}
    values:
      deadlineSeconds: 600
