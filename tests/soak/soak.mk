ETCD ?= current
SOAK = PATH="$(TOOLS)/bin:$$PATH" $(or $(SOAK_BIN),$(BIN)/soak) --etcd $(ETCD) \
	$(if $(SEED),--seed $(SEED)) $(if $(MINUTES),--minutes $(MINUTES)) $(if $(FAULTS),--faults $(FAULTS))
SOAK_LOGS := $(abspath $(BIN)/../soak)
# The run of `make soak-long` in mode $(1).
long_soak = $(SOAK) --mode $(1) --schedule dense --count $(or $(COUNT),1000) >$(SOAK_LOGS)/$(1).log 2>&1

.PHONY: soak soak-long
soak: build tools ## Check histories under random faults; takes MODE, MINUTES, COUNT, SCHEDULE, SEED, ETCD and FAULTS
	$(SOAK) $(if $(MODE),--mode $(MODE)) $(if $(COUNT),--count $(COUNT)) \
		$(if $(SCHEDULE),--schedule $(SCHEDULE))

# A shell's background job ignores Ctrl-C, so the trap ends it.
soak-long: build tools ## Check both modes side by side, through COUNT (1000) faults each; takes SEED and ETCD
	@mkdir -p $(SOAK_LOGS)
	@echo "Each round adds a line to $(SOAK_LOGS)/sidecar.log or shared.log."
	@$(call long_soak,sidecar) & sidecar=$$!; trap 'kill $$sidecar' INT TERM; \
		$(call long_soak,shared); status=$$?; wait $$sidecar || status=$$?; \
		tail -n +1 $(SOAK_LOGS)/sidecar.log $(SOAK_LOGS)/shared.log; exit $$status
