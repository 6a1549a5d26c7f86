SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:

# With the same flags everywhere, each package is compiled once, and once more for the race detector.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE ?=
REGISTRY ?=
DIST ?= dist
ARCHITECTURES ?= amd64,arm64
HELM_PUSH_FLAGS ?=
USHER ?= on
SEED ?= 1
STACKS ?=
CASE ?=

BIN := .sandbox/bin
VERSION_FLAG := -s -w -X github.com/tekton-usher/usher/internal/version.release=
LDFLAGS := $(VERSION_FLAG)$(VERSION)
UNIT = $(shell go list ./... | grep -vE '/e2e(/lifecycle|/load|/chaos|/compare|/broken|/compat|/nodes|/limits|/bench)?$$')
# The race detector compiles every dependency again, so it gets only the packages whose tests run goroutines.
RACED = $(filter-out %/clustertest,\
  $(shell go list ./certs ./cmd/... ./controllers/... ./webhook ./internal/{cli/queue,cluster,definition,events,kube,metrics}))
# The scenarios mostly wait, so more of them run at once than there are cores.
E2E_FLAGS := -count=1 -timeout=40m -parallel=16
E2E := go test $(E2E_FLAGS)
# gotestsum prints each test as it ends, and the output of those that failed at the end.
E2E_WITH_PROGRESS := $(BIN)/gotestsum --format=testname --hide-summary=skipped -- $(E2E_FLAGS)
MAIN_SCENARIOS = '^($(shell grep ^Test e2e/main-scenarios.txt | paste -sd '|'))$$'

.PHONY: help build tools sandbox demo test test-unit test-main test-system test-all test-compare test-broken test-compat test-nodes test-limits test-seeds lint generate fuzz chaos bench image dist release

help: ## List the targets
	@grep -E '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | awk -F ':.*## ' '{ printf "  make %-12s %s\n", $$1, $$2 }'

build: ## Build bin/usher
	go build -ldflags '$(LDFLAGS)' -o bin/usher ./cmd/usher

tools: ## Install or build what the sandbox lacks; TEKTON_VERSION picks another Tekton
	@hack/tools.sh etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm tekton
	@[[ -e $(BIN)/usher ]] || echo "==> Building usher (about a minute on 2 cores)" >&2
	@go build -o $(BIN)/usher ./cmd/usher

sandbox: tools ## Run a local cluster until interrupted; USHER=off is plain Tekton
	@go build -o $(BIN)/sandbox ./e2e/cmd/sandbox
	@exec $(BIN)/sandbox -usher=$(USHER)

demo: tools ## Play the faults without and with usher
	@go build -o $(BIN)/demo ./e2e/cmd/demo
	@exec $(BIN)/demo

test: test-unit test-main ## Run the unit tests and the main scenarios

test-unit: ## Run the tests that need no cluster
	@hack/tools.sh helm promtool
	@echo "==> Unit tests" >&2
	@go test $(filter-out $(RACED),$(UNIT)) ./e2e/bench | grep -v 'no test files'
	@echo "==> Unit tests under the race detector" >&2
	@CGO_ENABLED=1 go test -race $(RACED) | grep -v 'no test files'

test-main: tools ## Run each feature's main scenarios against real Kubernetes and Tekton
	@hack/tools.sh gotestsum
	@echo "==> The main scenarios" >&2
	@$(E2E_WITH_PROGRESS) -run=$(MAIN_SCENARIOS) ./e2e

test-system: tools ## Run the other scenarios, the lifecycle and load tests, a short soak and a short comparison
	@hack/tools.sh gotestsum cert-manager
	@echo "==> The system tests" >&2
	@$(E2E_WITH_PROGRESS) -skip=$(MAIN_SCENARIOS) -p=2 ./e2e ./e2e/lifecycle ./e2e/load ./e2e/chaos ./e2e/compare

test-all: ## Run every suite that has yet to pass on this commit, which takes hours
	@hack/test-all.sh lint test test-system test-broken test-compare test-limits test-seeds fuzz chaos test-compat test-nodes

test-compare: tools ## Play generated cases and Tekton's examples with and without usher; SEED takes several, and CASE plays one again
	cd e2e/compare && $(E2E) -timeout=2h -parallel=6 -seeds=$(SEED) -case=$(CASE)

test-seeds: ## Give the property tests and the controller's models 3,000 more cases each; SEED picks them
	go test -count=1 -timeout=40m $$(git grep -l 'SeededMain(m,' -- '*_test.go' | xargs dirname | sed 's|^|./|') \
	  -rapid.seed=$(SEED)0000000 -rapid.checks=3000 -rapid.nofailfile

test-broken: tools ## Break an installation in every known way, and follow the doctor's remedies
	$(E2E) ./e2e/broken

test-compat: ## Run the scenarios on other versions of Tekton, Kubernetes and Helm; STACKS picks some
	@hack/compat.sh $(STACKS)

test-nodes: ## Run the image on real kubelets; needs root
	@e2e/nodes/isolate.sh --check
	@$(MAKE) --no-print-directory tools
	@hack/tools.sh node
	for tag in v0.1.0 v0.2.0; do \
	  go run ./hack/image -architectures "$$(go env GOARCH)" -ldflags "$(VERSION_FLAG)$$tag" -version $$tag -out .sandbox/images/$$tag; \
	done
	$(E2E) -v -exec '$(CURDIR)/e2e/nodes/isolate.sh' ./e2e/nodes

test-limits: ## Give the command line the costliest files that its limits allow
	go build -o $(BIN)/usher ./cmd/usher
	$(E2E) -v ./e2e/limits

lint: ## Run golangci-lint, go vet, helm lint and actionlint, and check that generated files are current
	@hack/tools.sh golangci-lint helm actionlint
	go vet ./...
	$(BIN)/golangci-lint run
	cd e2e/programs && go vet ./... && ../../$(BIN)/golangci-lint run
	$(BIN)/helm lint --strict charts/usher
	$(BIN)/actionlint .github/workflows/*.yaml
	go mod tidy -diff
	hack/generate.sh --check

generate: ## Write the CRDs, the deep copies, and the reference of values and commands
	hack/generate.sh

# The default is a count, since Go 1.26 now and then takes the end of a duration for a failure: https://go.dev/issue/75804
fuzz: ## Fuzz each parser for FUZZTIME (20000x)
	@for file in $$(git grep -l '^func Fuzz' -- '*_test.go'); do \
	  for target in $$(grep -oE '^func Fuzz\w+' $$file | cut -d ' ' -f 2); do \
	    go test -run='^$$' -fuzz="^$$target$$" -fuzztime=$${FUZZTIME:-20000x} -fuzzminimizetime=20x ./$$(dirname $$file); \
	  done; \
	done

chaos: tools ## Soak 1,000 runs under faults; SEED picks the schedule
	$(E2E) -timeout=60m -v ./e2e/chaos -runs=1000 -seed=$(SEED)

bench: tools ## Measure the figures in docs/reference/performance.md
	go test -run='^$$' -bench=. -benchtime=1x -timeout=2h ./e2e/bench

image: ## Build dist/usher-image for amd64 and arm64; IMAGE=registry/name:tag also pushes it
	go run ./hack/image -ldflags '$(LDFLAGS)' -version '$(VERSION)' -architectures '$(ARCHITECTURES)' -out '$(DIST)/usher-image' -push '$(IMAGE)'

dist: ## Build the binaries, the packaged chart and a plain manifest into dist/
	@hack/tools.sh helm
	DIST='$(DIST)' hack/dist.sh '$(VERSION)' '$(LDFLAGS)' '$(IMAGE)'

release: ## Build dist/ for a tag, and push the image and the chart to REGISTRY
	@[[ '$(VERSION)' =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-rc\.[0-9]+)?$$ && -n '$(REGISTRY)' ]] || \
	  { echo "error: a release needs REGISTRY, and a VERSION such as v1.2.3 or v1.2.3-rc.1. This one is $(VERSION)" >&2; exit 2; }
	@$(MAKE) --no-print-directory dist image IMAGE='$(REGISTRY)/usher:$(VERSION)'
	$(or $(USHER_TOOLS),.sandbox)/bin/helm push '$(DIST)/usher-$(VERSION:v%=%).tgz' 'oci://$(REGISTRY)/charts' $(HELM_PUSH_FLAGS)
