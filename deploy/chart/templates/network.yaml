{{- if eq .Values.sources "builtin" }}
apiVersion: v1
kind: Service
{{ include "headway.metadata" . }}
spec:
  selector:
    {{- include "headway.labels" . | nindent 4 }}
  ports:
    - name: artifacts
      port: 80
      targetPort: artifacts
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "headway.metadata" . }}
spec:
  podSelector:
    matchLabels:
      {{- include "headway.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8080
        - port: 9440
    # Artifacts are served without authentication, and may be private charts.
    - ports:
        - port: 9090
      from:
        - podSelector: {}
        {{- range .Values.networkPolicy.artifactPeers }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
