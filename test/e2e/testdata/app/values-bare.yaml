# Layered over values.yaml, this leaves the ConfigMap alone.
image: ""
