# Provisioning against real providers. These tests have build tags, so `make test` leaves them out.

PROVIDERS = $(dir $(TOOLS_BIN))providers
PROVISION_ENV = HAWSER_PROVIDERS=$(PROVIDERS) OSLAB_CACHE=$(dir $(TOOLS_BIN))lab HAWSER_BINARY=$(CURDIR)/bin/hawser
# The lab's Octavia serves one request at a time. A few tests keep it busy, and more only make each wait longer.
PROVISION_TEST = $(PROVISION_ENV) go test -count=1 -parallel 5 $(TESTFLAGS)

.PHONY: openstack-tools test-openstack soak-openstack demo-openstack test-aws-module

# The provider is built while the packages download. The race detector has no business in it.
openstack-tools:
	@GOFLAGS= HAWSER_PROVIDERS=$(PROVIDERS) hack/providers.sh openstack >/dev/null & provider=$$!; \
		test/openstack/lab/openstack-lab install && $(TOOLS) $(CLUSTER_TOOLS) tofu terraform; status=$$?; \
		wait $$provider && exit $$status

test-openstack: build openstack-tools ## Test provisioning against a local Keystone, Neutron, Barbican and Octavia (Debian 12)
	$(PROVISION_TEST) -timeout 40m -tags openstack ./test/openstack/

soak-openstack: build openstack-tools ## Kill Hawser at each point of a create, a renewal and a delete, and fail the cloud
	$(PROVISION_TEST) -timeout 2h -tags openstack,soak -v -run '^TestSoak' ./test/openstack/

demo-openstack: build openstack-tools ## Show an Ingress getting its address from a local OpenStack
	$(PROVISION_ENV) go run ./test/openstack/demo

test-aws-module: build ## Test the AWS module with the real provider against moto
	@$(TOOLS) $(CLUSTER_TOOLS) tofu moto
	@HAWSER_PROVIDERS=$(PROVIDERS) hack/providers.sh aws >/dev/null
	$(PROVISION_TEST) -timeout 30m -tags awsmodule ./test/awsmodule/
