# `make help` lists the targets. Each installs the programs that it needs: see hack/tools.sh.

SHELL := bash
.DEFAULT_GOAL := build

# `$(TOOLS) NAME...` provides programs and links them into TOOLS_BIN, which leads PATH.
TOOLS := hack/tools.sh >/dev/null
TOOLS_BIN := $(shell hack/tools.sh --bin)
export PATH := $(TOOLS_BIN):$(PATH)
export AWS_EC2_METADATA_DISABLED := true

CLUSTER_TOOLS := etcd kube-apiserver kube-controller-manager kube-scheduler
TEST_TOOLS := $(CLUSTER_TOOLS) kubectl aws moto tofu terraform helm promtool haproxy

# Every build tag in the tree, so that lint and vet see all of the code.
comma := ,
TAGS = $(subst $() ,$(comma),$(sort $(shell grep -rhE '^//go:build [a-z0-9_ &]+$$' --include='*.go' . | cut -d' ' -f2- | grep -oE '[a-z0-9_]+' | grep -vxE 'ignore|linux|darwin|windows|unix|race')))

PACKAGES ?= ./...
FUZZTIME ?= 30s

.PHONY: help build generate verify lint lint-scripts vet test fuzz demo sandbox bench soak

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /:/' | awk -F: '{printf "  %-18s %s\n", $$1, $$2}'

# Without the tag, a dependency can load Go plugins, and the linker then keeps all code. A release has none either.
build: ## Build bin/hawser
	go build -tags kustomize_disable_go_plugin_support -o bin/hawser ./cmd/hawser

generate: ## Regenerate deep copies, CRDs and the other generated files
	@$(TOOLS) controller-gen helm
	for package in ./api/v1beta1 ./api/v1beta1/drain; do \
		$(TOOLS_BIN)/controller-gen object crd paths=$$package output:crd:dir=config/crd || exit; done
	go generate ./...

verify: ## Fail if a generated file is stale
	@hack/verify.sh

# The linter's cache names files by their full paths. One that is shared reports another checkout's files, and misses their exemptions.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Run golangci-lint
	@$(TOOLS) golangci-lint
	$(TOOLS_BIN)/golangci-lint run --build-tags='$(TAGS)' $(PACKAGES)
	$(if $(filter ./...,$(PACKAGES)),cd test/conformance && $(TOOLS_BIN)/golangci-lint run)

# A shell script is known by the line that names its interpreter, since not all end in .sh.
lint-scripts: ## Run shellcheck on the shell scripts, ruff on the Python, and actionlint on the workflows
	@$(TOOLS) shellcheck ruff actionlint
	$(TOOLS_BIN)/actionlint .github/workflows/*.yaml
	git grep -lzE '^#!.*\b(ba)?sh$$' -- ':!*.md' ':!*.go' | xargs -0 $(TOOLS_BIN)/shellcheck
	git ls-files -z '*.py' | xargs -0 $(TOOLS_BIN)/ruff check --no-cache --select=E9,F,B

vet: ## Run go vet
	go vet -tags='$(TAGS)' $(PACKAGES)
	$(if $(filter ./...,$(PACKAGES)),go vet -C test/conformance ./...)

test: ## Run the tests with the race detector (PACKAGES, TESTFLAGS)
	@$(TOOLS) $(TEST_TOOLS)
	go test -race -count=1 -timeout 30m $(TESTFLAGS) $(PACKAGES)

fuzz: ## Run each fuzz test for FUZZTIME; a finding is saved as a seed under testdata
	@set -e; git grep -E '^func Fuzz' -- '*_test.go' | sed -E 's|^(.*)/[^/]*:func (Fuzz[A-Za-z0-9]*).*|./\1 \2|' | \
		while read -r package name; do go test "$$package" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) </dev/null; done

demo: build ## Show Hawser at work on a local cluster, a real HAProxy and a simulated AWS
	@$(TOOLS) $(CLUSTER_TOOLS)
	HAWSER_BINARY=$(CURDIR)/bin/hawser go run ./test/demo

sandbox: build ## Start the demo's environment and leave it up
	@$(TOOLS) $(CLUSTER_TOOLS) kubectl aws
	HAWSER_BINARY=$(CURDIR)/bin/hawser go run ./test/demo -sandbox

bench: build ## Run the benchmark (PEER=binary compares; BENCHFLAGS)
	@$(TOOLS) etcd kube-apiserver haproxy
	HAWSER_BINARY=$(CURDIR)/bin/hawser go run ./test/bench $(if $(PEER),-peer='$(PEER)') $(BENCHFLAGS)

soak: ## Run the long fault tests (hours)
	@$(TOOLS) $(CLUSTER_TOOLS)
	go test -tags soak -count=1 -timeout 0 -v ./test/soak/
	go test -tags soak -count=1 -timeout 1h -run '^TestBrokenRulesAreCaught$$' ./test/simulation/
	HAWSER_HISTORIES=500000 go test -count=1 -timeout 3h ./test/simulation/
	$(MAKE) soak-openstack soak-aws-module test-clients conformance
	HAWSER_PLATFORMS='$(PLATFORMS)' $(MAKE) test-release

include $(wildcard mk/*.mk)
