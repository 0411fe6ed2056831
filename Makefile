PYTHON ?= python3
BIN := .venv/bin
USERS_PATH := $(PATH)
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: serve test lint stubs python-stubs tools faults bench

# Sessions inherit the server's PATH, which should not lead into our own tools.
serve: PATH := $(USERS_PATH)
serve: .venv/.runtime
	@exec $(BIN)/ptyrpc serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code

stubs: python-stubs

# buf has no built-in for grpc_python, so Python's stubs come from grpcio-tools' protoc.
python-stubs: .venv/.dev
	rm -f src/ptyrpc/v1/*_pb2*
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=src --mypy_out=quiet:src \
		proto/ptyrpc/v1/*.proto
	$(BIN)/python -m grpc_tools.protoc -Iproto --grpc_python_out=src --mypy_grpc_out=quiet:src \
		proto/ptyrpc/v1/*_service.proto

tools: .tools/bin/grpcurl .tools/bin/zsh deploy-tools

faults: .venv/.dev
	$(BIN)/python -m tests.durability.faults --faults 1000 $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

.tools/bin/grpcurl:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/conda --channel conda-forge \
		grpcurl kustomize
	mkdir -p .tools/bin
	ln -sf ../conda/bin/grpcurl ../conda/bin/kustomize .tools/bin/

# The shells and REPLs that the tests drive.
.tools/bin/zsh:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/programs --channel conda-forge \
		zsh fish python=3.13 ipython
	mkdir -p .tools/bin
	ln -sf $(addprefix ../programs/bin/,fish python3.13 ipython zsh) .tools/bin/

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.runtime

-include clients/clients.mk deploy/deploy.mk
