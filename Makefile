# Only Go is needed for run, build, install, dist, test, race and fuzz. The other targets
# install their tools under .tools/, or say what is missing.

BENCH    ?= .
FUZZTIME ?= 10s
DURATION ?= 30m
SEED     ?= 0

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      ?= dist
# gRPC's trace pages use templates, which keep the linker from dropping any method: a quarter of the binary.
TAGS := grpcnotrace

# The end-to-end tests that CI has time for. `make e2e` runs them all.
E2E_CI_CLUSTER := Cluster(Outlives|TakesBack|ServesOn|Replaces|Refuses|Rolls|Shows|Learns)
E2E_CI := Kcat|Balanced|Contract|Compose|Startup|Sigterm|Kills|SecondFrontend|Outage|Idle|Monitoring|Systemd|$(E2E_CI_CLUSTER)
# Most of them mostly wait, so more run at once than a small machine has cores.
E2E := go test -tags e2e -count=1 -parallel 6 -timeout 30m

.PHONY: run cluster build install dist generate test race lint vulncheck e2e e2e-ci e2e-tools soak bench fuzz clean

run: build
	bin/varve serve

cluster: build
	@test/install-tools.sh minio haproxy
	@deploy/cluster.sh

build:
	go build -tags $(TAGS) -o bin/varve ./cmd/varve

# To GOBIN, which by default is ~/go/bin.
install:
	CGO_ENABLED=0 go install -tags $(TAGS) -trimpath -ldflags '-X main.release=$(VERSION)' ./cmd/varve
	@echo "installed $$(go list -f '{{.Target}}' ./cmd/varve)"

dist:
	go run ./deploy/dist -version '$(VERSION)' -out '$(DIST)' $(PLATFORMS)

# After changing varve.proto. go.mod pins the plugins.
generate:
	@test/install-tools.sh protoc
	go build -o .tools/bin/ google.golang.org/protobuf/cmd/protoc-gen-go connectrpc.com/connect/cmd/protoc-gen-connect-go
	PATH="$(CURDIR)/.tools/bin:$$PATH" protoc -I protocol/api --go_out=module=varve:. --connect-go_out=module=varve,simple:. varve.proto

test:
	go test ./...

# On several processors, a synctest bubble's timers share one context of the race detector
# and can crash it (go.dev/issue/78156). It needs no parallelism to find a race.
race:
	go test -race -cpu 1 ./...

lint:
	@test/install-tools.sh golangci-lint tsc
	.tools/bin/tsc --checkJs --noEmit --project frontend/web/console
	go vet -tags e2e ./...
	.tools/bin/golangci-lint run ./...
	cd test/e2e/clients/programs/go && $(CURDIR)/.tools/bin/golangci-lint run

# VULNFLAGS='-db URL' names a mirror of the Go vulnerability database.
vulncheck:
	@test/install-tools.sh govulncheck
	.tools/bin/govulncheck $(VULNFLAGS) ./...

e2e: e2e-tools
	@test/install-tools.sh kafka python-clients node-clients chromium helm promtool
	$(E2E) ./test/e2e/...

e2e-ci: e2e-tools
	$(E2E) -run '^Test($(E2E_CI))' ./test/e2e/...

e2e-tools:
	@test/install-tools.sh minio kcat haproxy etcd docker-compose

# Random faults on a cluster with each journal. Every wait in it has its own limit.
soak: e2e-tools
	cd test/e2e && $(E2E) -timeout 0 -v -run '^TestSoak$$' -soak $(DURATION) -seed $(SEED)

bench:
	@test/install-tools.sh minio haproxy etcd kafka python-clients
	go run ./test/bench -run '$(BENCH)' $(BENCHFLAGS)
	go run ./test/bench/draw
	go test -p 1 -run '^$$' -bench '$(BENCH)' ./index ./frontend/node

# go test fuzzes one target of one package at a time.
fuzz:
	@set -e; for pkg in $$(go list ./...); do \
		targets=$$(go test -list '^Fuzz' $$pkg); \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			echo "$$pkg $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$pkg; \
		done; \
	done

clean:
	rm -rf bin dist .tools
