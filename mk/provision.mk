# Provisioning against real providers. These tests have build tags, so `make test` leaves them out.

PROVIDERS = $(dir $(TOOLS_BIN))providers
PROVISION_ENV = HAWSER_PROVIDERS=$(PROVIDERS) OSLAB_CACHE=$(dir $(TOOLS_BIN))lab HAWSER_BINARY=$(CURDIR)/bin/hawser
# The lab's Octavia serves one request at a time. A few tests keep it busy, and more only make each wait longer.
PROVISION_TEST = $(PROVISION_ENV) go test -count=1 -parallel 5 $(TESTFLAGS)

# The lab carries traffic, so whatever uses it runs in the lab's own network. That needs root.
LAB = $(CURDIR)/test/openstack/lab/openstack-lab
IN_LAB = -exec '$(LAB) $(if $(HAWSER_LAB),enter $(HAWSER_LAB),isolate)'

.PHONY: bench-provision openstack-tools test-openstack soak-openstack demo-openstack test-aws-module conformance
.PHONY: aws-module-tools soak-aws-module test-clients

# The provider is built while the packages download. The race detector has no business in it.
openstack-tools:
	@GOFLAGS= HAWSER_PROVIDERS=$(PROVIDERS) hack/providers.sh openstack >/dev/null & provider=$$!; \
		OSLAB_DATAPLANE=1 $(LAB) install && $(TOOLS) $(CLUSTER_TOOLS) tofu terraform; status=$$?; \
		wait $$provider && exit $$status

test-openstack: build openstack-tools ## Test provisioning with real requests through a local OpenStack (Debian 12, root)
	$(PROVISION_TEST) $(IN_LAB) -timeout 40m -tags openstack ./test/openstack/

RELEASES = bin/released/3802d839/hawser bin/released/c4cb54f0/hawser

bin/released/%/hawser:
	mkdir -p $(@D)/source
	git archive $* | tar -x -C $(@D)/source
	go build -C $(@D)/source -o ../hawser ./cmd/hawser
	rm -r $(@D)/source

soak-openstack: build openstack-tools $(RELEASES) ## Run the longer tests against it: kills, a failing cloud, drift, logins
	HAWSER_RELEASED=$(CURDIR)/bin/released $(PROVISION_TEST) $(IN_LAB) -timeout 2h -tags openstack,soak -v -run '^TestSoak' ./test/openstack/

# Each test has a cluster of its own. Nothing can be downloaded inside the lab, so the modules with the CRDs come first.
test-clients: build openstack-tools ## Run cert-manager, external-dns, Argo Rollouts and health checks against the lab
	@$(TOOLS) pebble cert-manager external-dns argo-rollouts argocd
	go mod download -C tools/cert-manager github.com/cert-manager/cert-manager
	go mod download -C tools/argo-rollouts github.com/argoproj/argo-rollouts
	$(PROVISION_ENV) go test -count=1 -parallel 3 $(IN_LAB) -timeout 1h -tags openstack,clients -v -run '^TestClient' \
		$(TESTFLAGS) ./test/openstack/

# The suite is a module of its own. Nothing can be downloaded inside the lab, so it is built first.
# Only a whole run replaces the report that the manual links, since one that TESTFLAGS narrows counts tests that never ran.
conformance: build openstack-tools ## Run the Gateway API's conformance suite against the lab, and write its report
	@$(TOOLS) helm
	go build -C test/conformance -o $(CURDIR)/bin/echo-basic sigs.k8s.io/gateway-api/conformance/echo-basic
	@rm -f bin/conformance.yaml
	HAWSER_ECHO=$(CURDIR)/bin/echo-basic HAWSER_REPORT=$(CURDIR)/bin/conformance.yaml $(PROVISION_ENV) \
		go test -C test/conformance -count=1 -parallel 5 $(IN_LAB) -timeout 2h -v . $(TESTFLAGS) >bin/conformance.log; \
		status=$$?; grep -E '^ {0,4}--- FAIL' bin/conformance.log; cat bin/conformance.yaml; \
		$(if $(TESTFLAGS),,cp bin/conformance.yaml docs/reference/conformance-report.yaml;) \
		echo "bin/conformance.log has the suite's output"; exit $$status

bench-provision: build openstack-tools ## Count the writes of a create and of route changes in the OpenStack lab
	$(PROVISION_TEST) $(IN_LAB) -timeout 40m -tags openstack,soak -v -run '^TestBench' ./test/openstack/

# Flags pick scenarios of the other benchmark.
bench: $(if $(BENCHFLAGS)$(PEER),,bench-provision)

demo-openstack: build openstack-tools ## Show an Ingress getting its address from a local OpenStack
	$(PROVISION_ENV) go run $(IN_LAB) ./test/openstack/demo

aws-module-tools:
	@$(TOOLS) $(CLUSTER_TOOLS) tofu moto
	@HAWSER_PROVIDERS=$(PROVIDERS) hack/providers.sh aws >/dev/null

test-aws-module: build aws-module-tools ## Test the AWS module with the real provider against moto
	$(PROVISION_TEST) -timeout 30m -tags awsmodule ./test/awsmodule/

soak-aws-module: build aws-module-tools ## Run the longer tests against it: certificates in ACM, and trust stores
	$(PROVISION_TEST) -timeout 1h -tags awsmodule,soak -v -run '^TestSoak' ./test/awsmodule/
