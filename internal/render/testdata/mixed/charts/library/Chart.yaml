apiVersion: v2
name: library
type: library
version: 0.1.0
