# Every target needs only Go; it builds or fetches the rest on first use.

GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)

# Build as releases are built. With cgo, kustomize's plugin loader makes the linker keep every method, and the binary grows by half.
export CGO_ENABLED ?= 0

# The linter caches findings with their absolute paths. Another checkout's would match no exclusion here, so each has its own cache.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

.PHONY: help demo dev test soak bench lint generate dist programs

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-9s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: ## Deploy the examples on a local cluster, and show the result.
	@go run ./test/demo

dev: ## Run a local cluster and the controller until Ctrl-C, and print its KUBECONFIG.
	@go build -o bin/demo ./test/demo && exec bin/demo -dev

# Tests mostly wait for a cluster, so more of them run at once than there are cores.
# They run a binary whose source they do not import, so a cached result could be of other code.
test: programs ## Run the tests. ARGS go to go test.
	go test -count 1 -parallel 8 -timeout 15m $(ARGS) ./...

soak: programs ## Try every fault point and long random sequences, on a controller with the race detector.
	CGO_ENABLED=1 go build -race -o bin/headway-race ./cmd/headway
	HEADWAY_SOAK=1 HEADWAY_BINARY=$(CURDIR)/bin/headway-race go test -v -count 1 -parallel 8 -timeout 2h $(ARGS) ./test/fault

bench: ## Run benchmarks. ARGS=-help lists the options and the scenarios.
	@go run ./test/bench $(ARGS)

lint: ## Run go vet and the linters.
	go vet ./...
	$(GOLANGCI_LINT) run ./...

generate: ## Rewrite the generated code, CRDs and docs.
	go generate ./...

dist: ## Build an archive in dist/ for each of PLATFORMS, such as "linux/amd64 darwin/arm64".
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; \
		GOOS=$$os GOARCH=$$arch go build -trimpath -buildvcs=true -ldflags '-s -w' -o dist/stage/headway ./cmd/headway; \
		cp $(wildcard LICENSE README.md) dist/stage; \
		(cd dist/stage && tar -czf ../headway_$(VERSION)_$${os}_$$arch.tar.gz *); \
	done
	rm -r dist/stage
	cd dist && shasum -a 256 *.tar.gz > checksums.txt

# A first build of Kubernetes takes minutes, which must not count against a test's timeout.
programs:
	@go run ./test/programs/prepare
