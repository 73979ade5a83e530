message: ""
# A script for the simulated kubelet. If set, a hook runs it after each install and upgrade.
verify: ""
