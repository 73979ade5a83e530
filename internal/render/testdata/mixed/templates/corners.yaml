apiVersion: example.com/v1
kind: Widget
metadata:
  name: corners
  labels: &labels
    app: corners
spec:
  selector: *labels
  merged:
    <<: *labels
    extra: 1
  overridden:
    app: mine
    <<: *labels
  words: [yes, "no", on, Off, y, ~, "null", "", " padded ", "a: b", "# not a comment", "<&>", é, "\t"]
  on: a key
  numbers: [0644, 0o17, 0x1f, 1_000, 1e3, 1.0, 1.5, "1.0", 9007199254740993, 1:30, "12e03", -0]
  dates: [2024-01-02, "2024-01-02", 2024-01-02T03:04:05Z]
  folded: >
    one
    two
  kept: |+
    text

  empty: {map: {}, list: [], nothing: null}
--- # A separator may carry a comment.
{"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "json"}}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: second}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: first}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  strategy:
    rollingUpdate:
      maxSurge: 25%
  template:
    spec:
      containers:
        - name: server
          image: nginx:1
