apiVersion: v2
name: headway
description: Keeps Helm releases converged, and says why when they are not
version: 0.1.0
