GO ?= go

# One set of flags for every target, so that they share what is compiled.
export GOFLAGS += -trimpath
export CGO_ENABLED := 0

GOLANGCI_LINT_VERSION := v2.15.0
OWN_GOLANGCI_LINT := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
GOLANGCI_LINT ?= $(OWN_GOLANGCI_LINT)

# The race detector needs cgo, and so a C compiler. `make test RACE=` turns it off.
RACE ?= $(shell [ "$$(env -u CGO_ENABLED $(GO) env CGO_ENABLED)" = 1 ] && command -v "$$($(GO) env CC)" >/dev/null && echo -race)

NATS_VERSION := v2.15.3
OWN_NATS_SERVER := $(CURDIR)/.tools/nats-server-$(NATS_VERSION)/nats-server
export NATS_SERVER ?= $(OWN_NATS_SERVER)

# `make jepsen` makes RUNS runs, PARALLEL at a time, from the seed SEED on (0 picks one).
# Each has FAULTS faults, of the KINDS given or of all.
SEED ?= 0
PARALLEL ?= 3
FAULTS ?= 11
SUITE = $(GO) test -C jepsen/suite -count=1 -timeout 0 -parallel $(PARALLEL) -reports "$(CURDIR)/bin/jepsen" -faults $(FAULTS)

# `make fuzz` runs each target whose "package name" matches FUZZ.
FUZZTIME ?= 10s
FUZZ ?= .

BROWSER_TEST := wire/admin/console/browsertest

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# The benchmarks take the median of RUNS runs.
BENCH = -count=1 -timeout 2h -run '^$$' -benchtime $(or $(RUNS),5)x

.PHONY: build run test lint interop console-test jepsen jepsen-regressions jepsen-planted fuzz bench bench-all dist release-test clean

build:
	$(GO) build -o bin/quorate ./cmd/quorate

run: build
	bin/quorate dev

test:
	CGO_ENABLED=$(if $(RACE),1,0) $(GO) test $(RACE) -timeout 20m ./...
	$(GO) test -C bench/peers ./report

lint: $(filter $(OWN_GOLANGCI_LINT),$(GOLANGCI_LINT))
	@unformatted=$$(gofmt -l */); \
	if [ -n "$$unformatted" ]; then echo "gofmt would change:"; echo "$$unformatted"; exit 1; fi
	$(GO) vet -tags interop,faults,release ./...
	$(GOLANGCI_LINT) run ./...
	cd bench/peers && $(GOLANGCI_LINT) run ./...
	cd $(BROWSER_TEST) && $(GOLANGCI_LINT) run ./...

$(OWN_GOLANGCI_LINT):
	GOBIN="$(@D)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# -v, so that a test that skips for want of Java or the stock client says so.
interop:
	$(GO) test -count=1 -tags interop -timeout 15m -v ./wire/interop/...

# Needs npm, and chromium on the PATH or named in CHROMIUM.
console-test:
	cd $(BROWSER_TEST) && npm ci --ignore-scripts --no-audit --no-fund && npm run --silent check
	$(GO) test -C $(BROWSER_TEST) -count=1 -timeout 15m -screenshots "$(CURDIR)/bin/console"

jepsen:
	$(SUITE) -run '^TestCampaign$$' -runs $(or $(RUNS),12) -seed $(SEED) -kinds '$(KINDS)'

jepsen-regressions:
	$(SUITE) -run '^TestRegressions$$' -regressions

jepsen-planted:
	$(SUITE) -v -run '^TestPlantedBugsAreCaught$$' -planted

fuzz:
	@grep -r --include='*_test.go' --exclude-dir='.?*' -o '^func Fuzz[A-Za-z0-9_]*' . | sed 's|/[^/]*:func | |' | sort | grep -E '$(FUZZ)' | { \
		while read -r package name; do \
			echo "==> $$package $$name"; \
			$(GO) test -C $$package -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s || failed="$$failed $$package/$$name"; \
		done; \
		[ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }; }

# A peer that cannot be had is skipped by name.
bench: $(filter $(OWN_NATS_SERVER),$(NATS_SERVER))
	$(GO) test -C bench/peers $(BENCH) -bench Peers -report "$(CURDIR)/bin/bench"

bench-all: bench
	$(GO) test ./bench $(BENCH) -bench .

$(OWN_NATS_SERVER):
	-GOBIN="$(@D)" $(GO) install github.com/nats-io/nats-server/v2@$(NATS_VERSION)

dist: build
	rm -rf dist
	@set -e; version=$$(bin/quorate version | sed -n '1s/.* //p'); \
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=quorate_$${version}_$${os}_$$arch; echo "dist/$$name.tar.gz"; \
		GOOS=$$os GOARCH=$$arch $(GO) build -o dist/$$name/quorate ./cmd/quorate; \
		git ls-files README.md docs | tar -cf - -T - | tar -xf - -C dist/$$name; \
		tar -czf dist/$$name.tar.gz -C dist $$name; rm -r dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz > SHA256SUMS

release-test: dist
	$(GO) test -count=1 -tags release -timeout 15m -v ./cmd/quorate/release

clean:
	rm -rf bin dist .tools $(BROWSER_TEST)/node_modules
