# Every released key of the config file, none at its default. Add to this file, and change nothing.
caches:
  - resource: v1/pods
    namespaces: [shop, billing]
    labelSelector: app
    fieldSelector: spec.nodeName=${NODE_NAME}
    drop: [metadata.managedFields]
    indexes: {node: .spec.nodeName}
  - resource: apps/v1/deployments
    namespaceSelector: team=web
  - resource: v1/secrets
    metadataOnly: true
limits:
  logBytes: 32Mi
  maxCaches: 11
  maxIndexes: 12
  maxStreams: 1Ki
  maxQueues: 14
  idleTimeout: 1h30m
  stallTimeout: 500ms
