apiVersion: example.com/v1
kind: Application
metadata:
  name: shop
spec:
  components:
    - {name: web, image: "nginx:1.27", replicas: 2, port: 80}
    - {name: cache, image: "redis:7", port: 6379}
