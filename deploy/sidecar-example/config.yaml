caches:
  - resource: v1/configmaps
    namespaces: [shop]
