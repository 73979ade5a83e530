# What a tenant orders from catalogue.yaml, in the tenant's own namespace.
apiVersion: apps.headwaycd.io/v1alpha1
kind: Site
metadata:
  name: shop
spec:
  replicas: 2
---
apiVersion: apps.headwaycd.io/v1alpha1
kind: Task
metadata:
  name: report
spec:
  command: [date]
