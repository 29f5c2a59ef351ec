# docs/development.md describes these targets and their settings.

VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
ARCH     ?= $(shell go env GOARCH)
SEEDS    ?= 10000
E2E_ARGS ?=

export CGO_ENABLED := 0
export VERSION E2E_ARGS

build    := go build -ldflags "-X quorate.dev/quorate/internal/version.Version=$$VERSION"
image    := go -C hack run ./cmd/image
in_image := raftnode quorate-operator
clients  := writer visitor
inside   := -exec "'$(CURDIR)/hack/cluster' exec"

# The images that the cluster runs. Tests and the demo read these two variables.
ifdef QUORATE_CONTEXT
export QUORATE_IMAGE        = $(IMG)
export QUORATE_WRITER_IMAGE = $(IMG)-writer
else
export QUORATE_IMAGE        = quorate:dev
export QUORATE_WRITER_IMAGE = quorate-writer:dev
endif

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^##@ / {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-15s %s\n", $$1, $$2}' Makefile

##@ Try
.PHONY: demo demo-local
demo: ## Scale 3 -> 5 -> 3 on a local Kubernetes cluster while a pod writes
	@echo "The demo needs Go, micromamba, and either a Docker engine or root on Linux. It installs what is missing of:"
	@echo "  always:          kubectl and helm, into a cache of your own"
	@echo "  with Docker:     kind, into the same cache"
	@echo "  without Docker:  Kubernetes, etcd, CoreDNS, runc and CNI plugins, into the same cache;"
	@echo "                   containerd, nftables, iptables, conntrack, catatonit, iproute2 and procps, with apt-get"
	$(MAKE) images
	hack/with-cluster $(MAKE) install demo-run

demo-local: ## Show the same changes on loopback processes; needs only Go
	$(build) -o bin/ ./cmd/raftnode
	go run ./examples/demo-local

##@ Build
.PHONY: build dist image writer-image push push-writer need-img generate generate-proto generate-api
build: ## Build each program of cmd/ into bin/
	$(build) -o bin/ ./cmd/...

image: ## Build bin/image.tar, tagged quorate:dev
	GOOS=linux GOARCH=$(ARCH) $(build) -o bin/linux-$(ARCH)/ $(in_image:%=./cmd/%)
	$(image) -tag quorate:dev -out ../bin/image.tar -arg serve $(in_image:%=../bin/linux-$(ARCH)/%)

writer-image: ## Build bin/writer.tar, the clients of the end-to-end tests, tagged quorate-writer:dev
	GOOS=linux GOARCH=$(ARCH) $(build) -o bin/linux-$(ARCH)/ $(clients:%=./test/e2e/%)
	$(image) -tag quorate-writer:dev -out ../bin/writer.tar $(clients:%=../bin/linux-$(ARCH)/%)

# $(call publish,TAG,PACKAGES,IMAGE FLAGS)
define publish
	GOOS=linux GOARCH=amd64 $(build) -trimpath -o bin/release-amd64/ $2
	GOOS=linux GOARCH=arm64 $(build) -trimpath -o bin/release-arm64/ $2
	$(image) -push -tag "$1" $3 $(foreach arch,amd64 arm64,$(addprefix ../bin/release-$(arch)/,$(notdir $2)))
endef

push: need-img ## Publish the image for amd64 and arm64 as IMG=REGISTRY/NAME:TAG
	$(call publish,$$IMG,$(in_image:%=./cmd/%),-arg serve)

push-writer: need-img
	$(call publish,$$IMG-writer,$(clients:%=./test/e2e/%))

dist: need-img ## Build a release's programs, charts and manifest into bin/dist/, for IMG=REGISTRY/NAME:vX.Y.Z
	hack/dist

need-img:
	@case "$${IMG##*/}" in *:*) ;; *) echo "set IMG=REGISTRY/NAME:TAG, in a registry that you can push to" >&2; exit 1 ;; esac

generate: generate-proto generate-api ## Write all generated files
generate-proto: ## Turn each .proto file into Go beside it
	hack/generate proto
generate-api: ## Write deepcopy code, the CRD and the RBAC role, and copy them into the chart
	hack/generate api

##@ Check
# These start no goroutine of the product's: they are pure, or drive other processes. The race detector would only
# make them ten times slower. The test cache cannot see what those processes are built from, so they run with -count=1.
unraced := /(api|charts|examples|test)(/|$$)|/(plan|pki|objects|core|wire|quorum|membership)$$

.PHONY: test bench lint lint-go lint-scripts lint-modules lint-generated sim e2e
test: ## Run the tests with the race detector, the reconciler's against a real API server
	assets=$$(hack/tool envtest) && promtool=$$(hack/tool promtool || command -v promtool || true) && \
		export PROMTOOL="$$promtool" KUBEBUILDER_ASSETS="$$assets" PATH="$$assets:$$PATH" && \
		go test -count=1 -timeout 20m $$(go list ./... | grep -E '$(unraced)') && \
		CGO_ENABLED=1 go test -timeout 20m -race $$(go list ./... | grep -Ev '$(unraced)')
	go -C hack test -count=1 ./...

lint: lint-go lint-scripts lint-modules lint-generated ## Check the code, scripts, go.mod and generated files

# The linter finds its cached results by content, but they name files by their full path. Another checkout's results
# would name files that it cannot read, and it would then overlook their nolint and "generated" comments.
lint-go: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache$(CURDIR)
lint-go:
	go vet -tags e2e ./...
	go -C hack vet ./...
	lint=$$(hack/tool golangci-lint) && "$$lint" run && cd hack && "$$lint" run

# The files of hack/lib share variables, so they are checked as part of the scripts that read them.
lint-scripts:
	shellcheck=$$(hack/tool shellcheck) && git grep -lz --untracked -E '^#!/.*[/ ](ba)?sh$$' -- ':!*.go' ':!*.md' | \
		xargs -0 "$$shellcheck" --external-sources --check-sourced --source-path hack

lint-modules:
	go mod tidy -diff
	go -C hack mod tidy -diff

lint-generated:
	hack/check-generated

sim: ## Run the simulator on SEEDS seeds (10000)
	go run ./test/sim/cmd/sim -seeds $(SEEDS)

.PHONY: soak
bench: ## Time Quorate beside etcd and hashicorp/raft on loopback; BENCH_ARGS='-help' lists the choices
	$(build) -o bin/ ./cmd/raftnode ./test/bench
	etcd=$$(hack/tool etcd) && etcdctl=$$(hack/tool etcdctl) && etcdutl=$$(hack/tool etcdutl) && set -f && \
		bin/bench -etcd "$$etcd" -etcdctl "$$etcdctl" -etcdutl "$$etcdutl" $(BENCH_ARGS)

soak: ## Run ROUNDS (200) rounds of kill -9 from SEED (1), then measure what ten times the load costs
	go test -v -count=1 -timeout 0 ./test/process -run Kill -bench TenTimes -benchtime 1x -rounds $(or $(ROUNDS),200) -seed $(or $(SEED),1)

e2e: images ## Run the end-to-end tests on a new cluster; E2E_ARGS='-run NAME' picks some
	hack/with-cluster $(MAKE) install e2e-run

.PHONY: e2e-long
e2e-long: ## The same, with the tests that take long, such as those that wait for a dead node
	hack/tool metrics-server # Tests that run inside the cluster's network cannot download it.
	$(MAKE) e2e E2E_ARGS="-long -timeout 60m $$E2E_ARGS"

# Not the default domain, so that the tests fail if the product assumes that one.
ifndef QUORATE_CONTEXT
e2e demo cluster-up: export QUORATE_DOMAIN ?= quorate.test
endif

##@ Keep a cluster up
.PHONY: cluster-up deploy images install e2e-run demo-run cluster-down
cluster-up: ## Start the cluster
	hack/cluster up

deploy: images install ## Build both images, load them, and install or upgrade the chart

images: $(if $(QUORATE_CONTEXT),push push-writer,image writer-image)

install:
ifndef QUORATE_CONTEXT
	hack/cluster load bin/image.tar
	hack/cluster load bin/writer.tar
endif
	hack/cluster exec hack/deploy install "$$QUORATE_IMAGE"

e2e-run: ## Run the end-to-end tests on it
	$(build) -o bin/ ./cmd/kubectl-raft
	set -f && PATH="$$PWD/bin:$$PATH" go test -tags e2e -count=1 -timeout 25m -parallel 2 -v $(inside) ./test/e2e $$E2E_ARGS

demo-run: ## Run the demo on it
	go run $(inside) ./test/e2e/demo

cluster-down: ## Remove the cluster
	hack/cluster down

# Goals and prerequisites are listed in the order in which they must run.
.NOTPARALLEL:
