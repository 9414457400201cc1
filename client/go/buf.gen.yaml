# `make generate-go` runs this in tests/, whose go.mod pins the two plugins.
version: v2
managed:
  enabled: true
  override:
    - file_option: go_package
      value: informerd/client/go/informerdv1
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=informerd/client/go
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=informerd/client/go
