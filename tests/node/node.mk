# The files of `make dist` on a real node, in QEMU.

.PHONY: test-node lint-node
LINTS += lint-node

# Not in TESTS: it needs a release, and takes minutes.
test-node: dist-exists ## Run the files of `make dist` on a real node, in QEMU
	@tests/tools.sh kubernetes-server kubernetes-client kube-controller-manager kube-scheduler kubelet kube-proxy \
	  etcd-current kubernetes-helm buildah netavark qemu node-guest
	$(WITH_TOOLS) DIST=$(DIST) NODE_GUEST=$(TOOLS)/node-guest go -C tests test -count=1 -v -timeout=2h ./node $(ARGS)

# lint-go vets it, with the rest of its module.
lint-node:
	! gofmt -l tests/node | grep .
