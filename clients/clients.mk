# The TypeScript and Go clients, and the OpenCode plugin. Each target installs the tools that it needs.

.PHONY: client-stubs lint-clients lint-typescript lint-opencode lint-go

OPENCODE_VERSION := 1.19.5
NODE_MODULES := clients/typescript/node_modules/.package-lock.json
GO_TOOLS := \
	google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12 \
	google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2 \
	honnef.co/go/tools/cmd/staticcheck@v0.8.2

stubs: client-stubs

tools: .tools/bin/opencode

# Several tests need these packages. Installing them first keeps two workers from doing it at once.
test: $(if $(shell command -v npm),$(NODE_MODULES))

client-stubs: .venv/.dev $(NODE_MODULES) .tools/.go
	$(BIN)/buf generate

lint-clients: lint-typescript lint-opencode lint-go

lint-typescript: $(NODE_MODULES)
	cd clients/typescript && npm run --silent lint

lint-opencode: clients/opencode/node_modules/.package-lock.json
	cd clients/opencode && npm run --silent lint

lint-go: .tools/.go
	@unformatted=$$(gofmt -l clients/go tests) && test -z "$$unformatted" \
		|| { echo "gofmt would change: $$unformatted"; exit 1; }
	cd clients/go && go mod tidy -diff && go vet ./... && $(CURDIR)/.tools/bin/staticcheck ./...

clients/%/node_modules/.package-lock.json: clients/%/package-lock.json
	cd clients/$* && npm ci
	@touch $@

# The real OpenCode, which the plugin's tests drive. Only the binary for this machine is fetched.
.tools/bin/opencode: clients/clients.mk
	npm install --prefix .tools/opencode --no-save --no-audit --ignore-scripts \
		opencode@npm:opencode-linux-$$(node --print process.arch)@$(OPENCODE_VERSION)
	mkdir -p .tools/bin
	ln -sf ../opencode/node_modules/opencode/bin/opencode $@
	@touch $@

.tools/.go: clients/clients.mk
	for tool in $(GO_TOOLS); do GOBIN=$(CURDIR)/.tools/bin go install $$tool || exit; done
	@touch $@
