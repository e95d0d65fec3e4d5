apiVersion: v2
name: lahar
description: A scheduler for AI clusters that takes Volcano's manifests unchanged
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhooks' matchConditions are generally available from 1.30.
kubeVersion: ">=1.30.0-0"
