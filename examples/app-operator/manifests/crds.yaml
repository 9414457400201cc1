apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Application, plural: applications, singular: application}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Ready, type: string, jsonPath: .status.ready}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # With a component's name it must make a Service's name.
                name: {type: string, maxLength: 31, pattern: "^[a-z][-a-z0-9]*$"}
            spec:
              type: object
              required: [components]
              properties:
                components:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, image]
                    properties:
                      name: {type: string, maxLength: 31, pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
                      image: {type: string, minLength: 1}
                      replicas: {type: integer, format: int32, minimum: 0, default: 1}
                      port: {type: integer, minimum: 1, maximum: 65535, default: 8080}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                phase: {type: string, enum: [Progressing, Ready, Conflict]}
                ready: {type: string}
                conflicts:
                  description: Children whose names are taken by objects of others.
                  type: array
                  items: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcetrackers.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: ResourceTracker, plural: resourcetrackers, singular: resourcetracker}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [resources]
              properties:
                resources:
                  type: array
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      kind: {type: string, enum: [Deployment, Service]}
                      name: {type: string, minLength: 1}
