{{- if .Values.rbac.sharedRoles }}
{{ .Files.Get "files/application-role.yaml" }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headway-{{ $role }}
  labels:
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [apps.headwaycd.io]
    resources: ["*"]
    verbs: [{{ $verbs }}]
  {{- if $.Values.rbac.aggregateReleases }}
  - apiGroups: [helm.toolkit.fluxcd.io, source.toolkit.fluxcd.io]
    resources: [helmreleases, helmcharts, helmrepositories, ocirepositories]
    verbs: [{{ $verbs }}]
  {{- end }}
{{- end }}
{{- end }}
