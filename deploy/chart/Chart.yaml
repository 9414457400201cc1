apiVersion: v2
name: informerd
description: A shared cache of Kubernetes resources, and work queues on it, served over gRPC
type: application
version: 0.1.0
appVersion: 0.1.0
