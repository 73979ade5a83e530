global:
  zone: a
cache:
  enabled: true
integer: 1000000
float: 0.5
removed: present
renders: 0
greeting: "hello {{ .Release.Name }}"
