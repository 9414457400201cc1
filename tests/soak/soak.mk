MINUTES ?= 20
ETCD ?= current

.PHONY: soak
soak: build tools ## Check histories under random faults; takes MINUTES, SEED, ETCD and FAULTS
	PATH="$(TOOLS)/bin:$$PATH" $(BIN)/soak --minutes $(MINUTES) --etcd $(ETCD) \
		$(if $(SEED),--seed $(SEED)) $(if $(FAULTS),--faults $(FAULTS))
