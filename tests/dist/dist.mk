# What a release would publish. `make test-install` and `make test-node` test these files.

DIST := $(CURDIR)/dist
# `debug` takes the dev profile, which is much quicker to build and not fit to publish.
DIST_PROFILE ?= release
STATIC_FLAGS_release := --release

.PHONY: dist dist-exists

dist: client/typescript/node_modules/.package-lock.json ## Build the files of a release into dist/
	@tests/tools.sh kubernetes-helm buildah netavark uv
	$(call build_static,informerd,$(STATIC_FLAGS_$(DIST_PROFILE)))
	$(call build_static,informerctl,$(STATIC_FLAGS_$(DIST_PROFILE)))
	$(WITH_TOOLS) tests/dist/dist.sh $(STATIC)/$(DIST_PROFILE) $(DIST)

# The tests never build dist/, so that the files that passed are the ones to publish.
dist-exists:
	@test -e $(DIST)/SHA256SUMS || { echo 'There is no release to test: run `make dist` first.' >&2; exit 1; }
	cd $(DIST) && sha256sum --check --quiet SHA256SUMS

# buildah does not start without its network helper.
WITH_TOOLS = PATH="$(TOOLS)/bin:$$PATH" CONTAINERS_HELPER_BINARY_DIR=$(TOOLS)/bin
