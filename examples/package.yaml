# Two releases that install in order and report as one.
apiVersion: headwaycd.io/v1alpha1
kind: Package
metadata:
  name: portal
spec:
  components:
    - name: portal-api
      namespace: default
      release:
        chart:
          spec:
            chart: web
            sourceRef: {kind: HelmRepository, name: charts}
    - name: portal-ui
      namespace: default
      dependsOn: [portal-api]
      release:
        chart:
          spec:
            chart: web
            sourceRef: {kind: HelmRepository, name: charts}
        values:
          env:
            API_URL: http://portal-api
