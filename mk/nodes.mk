# Hawser's chart and image on real kubelets. These tests have a build tag, so `make test` leaves them out.

NODE_LAB_ENV = NODELAB_TOOLS=$(dir $(TOOLS_BIN))node-lab

.PHONY: node-tools test-nodes

# The lab goes first: on a machine that cannot run it, it says why before anything is installed.
node-tools:
	@$(NODE_LAB_ENV) test/nodes/lab/node-lab install
	@$(TOOLS) $(CLUSTER_TOOLS) kubelet kube-proxy kubectl helm buildah haproxy

# The tests mostly wait, so more can run at once than there are cores.
test-nodes: node-tools ## Send requests to real pods while they roll (Debian 12, root, cgroup v1)
	$(NODE_LAB_ENV) go test -count=1 -timeout 30m -parallel 8 -tags nodes -exec $(CURDIR)/test/nodes/lab/run \
		$(TESTFLAGS) ./test/nodes/
