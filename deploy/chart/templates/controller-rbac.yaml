{{- $name := printf "%s-%s" .Release.Name .Release.Namespace }}
{{- $confined := eq .Values.rbac.mode "confined" }}
apiVersion: v1
kind: ServiceAccount
{{ include "headway.metadata" . }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  # A binding's role is immutable, so each mode has a binding of its own.
  name: {{ printf "%s-%s" $name .Values.rbac.mode | quote }}
  labels:
    {{- include "headway.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ ternary $name "cluster-admin" $confined | quote }}
{{ include "headway.subjects" . }}
{{- if $confined }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "headway.labels" . | nindent 4 }}
rules:
  # Releases, and the identities that they run as.
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases, helmreleases/status]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, impersonate]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # Sources.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [buckets, externalartifacts, gitrepositories, helmrepositories, ocirepositories]
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts]
    verbs: [get, list, watch, create, update, patch, delete]
  {{- if eq .Values.sources "builtin" }}
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts/status, helmrepositories, helmrepositories/status, ocirepositories, ocirepositories/status]
    verbs: [update, patch]
  {{- end }}
  # Applications and Packages.
  - apiGroups: [headwaycd.io, apps.headwaycd.io]
    resources: ["*"]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch, create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: {{ prepend .Values.rbac.applicationRoles "headway-application" | toJson }}
    verbs: [get, bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "headway.metadata" . }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "headway.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote .Release.Name }}
{{ include "headway.subjects" . }}
{{- end }}
