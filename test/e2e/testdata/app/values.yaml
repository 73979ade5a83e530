# Images in sim.test are scripts for the simulated kubelet. An empty image renders no Deployment.
image: sim.test/ok:v1
message: hello
# pod is merged into the Deployment's Pod spec.
pod: {}
# hooks are Jobs named <release>-<key>: {events, image, weight, policy, ttl}.
hooks: {}
# objects are further manifests by any key, which may use template actions.
objects: {}
