schedule: "0 3 * * *"
image: busybox:1.37
command: ["true"]
deadlineSeconds: 3600
