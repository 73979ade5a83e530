apiVersion: v2
name: parity
description: A chart that uses most of what Helm offers, to compare Headway with the Helm SDK.
version: 1.0.0
dependencies:
  - {name: cache, version: 1.0.0, alias: sessions}
  - {name: "off", version: 1.0.0, condition: extra.enabled}
