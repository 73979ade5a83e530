apiVersion: v2
name: mixed
description: Subcharts, hooks, lists and the corners of YAML, for comparison with the Helm SDK.
version: 1.2.3
kubeVersion: ">=1.20.0"
keywords: [b, a]
dependencies:
  - name: store
    version: 0.1.0
    alias: cache
    condition: cache.enabled
  - name: store
    version: 0.1.0
    alias: database
    import-values:
      - child: address
        parent: imported
  - name: library
    version: 0.1.0
