GO ?= go

GOLANGCI_LINT_VERSION := v2.15.0
OWN_GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
GOLANGCI_LINT ?= $(OWN_GOLANGCI_LINT)

# The race detector needs cgo, and so a C compiler. `make test RACE=` turns it off.
RACE ?= $(shell [ "$$($(GO) env CGO_ENABLED)" = 1 ] && command -v "$$($(GO) env CC)" >/dev/null && echo -race)

# How long `make jepsen` injects faults, the schedule to replay (0 picks one) and the cluster's size.
DURATION ?= 30s
SEED ?= 0
NODES ?= 3

# How many runs `make bench` takes the median of.
RUNS ?= 5

.PHONY: build run test lint interop jepsen bench clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/quorate ./cmd/quorate

run: build
	bin/quorate dev

test:
	$(GO) test $(RACE) -timeout 15m ./...

lint: $(filter $(OWN_GOLANGCI_LINT),$(GOLANGCI_LINT))
	@unformatted=$$(gofmt -l $$($(GO) list -tags interop -f '{{.Dir}}' ./...) | sort -u); \
	if [ -n "$$unformatted" ]; then echo "gofmt would change:"; echo "$$unformatted"; exit 1; fi
	$(GO) vet -tags interop ./...
	$(GOLANGCI_LINT) run ./...

$(OWN_GOLANGCI_LINT):
	GOBIN="$(CURDIR)/$(@D)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# -v, so that a test that skips for want of Java or the stock client says so.
interop:
	$(GO) test -count=1 -tags interop -timeout 15m -v ./wire/interop/...

jepsen:
	$(GO) test -count=1 -timeout 0 -v ./jepsen -run '^TestRandomFaults$$' -faults $(DURATION) -seed $(SEED) -nodes $(NODES)

bench:
	$(GO) test -count=1 -timeout 30m -run '^$$' -bench . -benchtime $(RUNS)x ./bench

clean:
	rm -rf bin .tools
