apiVersion: v2
name: task
description: A command that runs on a schedule
version: 1.0.0
