apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundles.example.informerd.dev
spec:
  group: example.informerd.dev
  names: {kind: Bundle, plural: bundles}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                sources: {type: array, items: {type: string}}
            status:
              type: object
              properties:
                missing: {type: array, items: {type: string}}
                observedGeneration: {type: integer, format: int64}
