# Unmodified programs on the Kubernetes API listener.

DROP_IN := tests/drop-in
DROP_IN_PROGRAMS := $(DROP_IN)/programs
DROP_IN_KOPF := $(TOOLS)/kopf
DROP_IN_JAVA := $(TOOLS)/java-operator
# The tests mostly wait, so they all run at once.
DROP_IN_TEST = go -C $(DROP_IN) test -count=1 -vet=off -parallel=8 -timeout=20m

.PHONY: test-drop-in test-drop-in-slow preflight-test-drop-in-slow lint-drop-in
TESTS += test-drop-in
LINTS += lint-drop-in

test-drop-in: build tools build-python $(DROP_IN_KOPF)/.complete $(DROP_IN_PROGRAMS)/node_modules ## Run unmodified programs on the Kubernetes API listener
	@tests/tools.sh kube-controller-manager kube-scheduler
	DROP_IN_PYTHON=$(PYTHON) DROP_IN_KOPF=$(DROP_IN_KOPF)/bin/python $(TESTENV) $(DROP_IN_TEST) . $(ARGS)

test-drop-in-slow: preflight-test-drop-in-slow build tools $(DROP_IN_JAVA)/.complete ## The same with kube-state-metrics and a Java operator
	@tests/tools.sh kube-state-metrics
	DROP_IN_CLASSPATH='$(DROP_IN_JAVA):$(DROP_IN_JAVA)/*' $(TESTENV) $(DROP_IN_TEST) -tags=slow -run=TestSlow . $(ARGS)

preflight-test-drop-in-slow:
	@tests/setup/preflight.sh test-drop-in-slow

$(DROP_IN_KOPF)/.complete: $(DROP_IN_PROGRAMS)/requirements.txt
	@tests/tools.sh uv
	$(TOOLS)/bin/uv venv --quiet --clear --python '>=3.11' $(@D)
	$(TOOLS)/bin/uv pip install --quiet --python $(@D)/bin/python -r $<
	@touch $@

# The Python and Node clients are those that informerd's own libraries pin.
$(DROP_IN_PROGRAMS)/node_modules: | client/typescript/node_modules/.package-lock.json
	ln -sfn ../../../client/typescript/node_modules $@

# javac is the operator's linter, since `make lint` does not need Java.
$(DROP_IN_JAVA)/.complete: $(wildcard $(DROP_IN_PROGRAMS)/java/*)
	rm -rf $(@D)
	mvn --quiet --batch-mode --file $(DROP_IN_PROGRAMS)/java/pom.xml -DoutputDirectory=$(@D) \
	  org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	javac -Xlint:all,-classfile,-path -Werror -proc:none -classpath '$(@D)/*' -d $(@D) $(DROP_IN_PROGRAMS)/java/*.java
	@touch $@

lint-drop-in: build-python $(DROP_IN_PROGRAMS)/node_modules
	! gofmt -l $(DROP_IN)/*.go | grep .
	go -C $(DROP_IN) vet -tags=slow .
	cd $(DROP_IN_PROGRAMS) && $(PYTHON) -m ruff format --no-cache --check && $(PYTHON) -m ruff check --no-cache
	cd $(DROP_IN_PROGRAMS) && $(NODE_BIN)/prettier --print-width 100 --check *.mjs && $(NODE_BIN)/eslint *.mjs
