apiVersion: v2
name: app
description: A chart whose values choose what it renders, for tests.
version: 1.0.0
appVersion: "1"
