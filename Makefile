VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
# A GPU driver that is added later causes a reinstall, with the CUDA libraries.
CUDA_SUFFIX := $(if $(shell command -v nvidia-smi),-cuda)
INSTALLED := .venv/.installed$(CUDA_SUFFIX)
INSTALLED_WITHOUT_TOOLS := .venv/.installed-without-tools$(CUDA_SUFFIX)

.PHONY: help demo test lint soak generated triton_models lock

help: ## List the targets
	@awk -F':.*## ' '/^[a-z_]+:.*## /{printf "%-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: $(INSTALLED_WITHOUT_TOOLS) ## Sample posts through real Kafka, a worker, Redis and Triton
	$(BIN)/deadpan demo

# Three processes, because the servers and models of all the tests together would need over 20 GB.
test: lint ## Every check
	$(BIN)/python -m tools.prepare_tests
	$(BIN)/pytest -q -rs --ignore tests/pipeline --ignore tests/service --ignore tests/operations
	$(BIN)/pytest -q -rs tests/pipeline
	$(BIN)/pytest -q -rs tests/service tests/operations

lint: $(INSTALLED) ## ruff on all the code; strict mypy and the import rules on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

soak: $(INSTALLED) ## A long seeded run of faults on three brokers
	$(BIN)/pytest -q -s -m soak

generated: $(INSTALLED) ## Rewrite the settings and metrics pages, the dashboard and Triton's configs
	$(BIN)/python -m tools.generate

triton_models: $(INSTALLED) ## Build the default model's graphs beside its committed configs
	$(BIN)/deadpan export default --out triton_models --device cpu

lock: $(INSTALLED) ## Rewrite requirements.lock with the latest releases that pyproject.toml allows
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version $(VERSION) --upgrade --no-header --no-annotate -q -o requirements.lock

$(INSTALLED): PACKAGES := -r requirements.lock -e .
$(INSTALLED_WITHOUT_TOOLS): PACKAGES := -c requirements.lock -e '.[all]'
$(INSTALLED) $(INSTALLED_WITHOUT_TOOLS): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(VERSION)".split("."))))' \
		|| { echo "deadpan needs Python $(VERSION): install it, or pass PYTHON=..."; exit 1; }
	@echo "Installing Python packages into .venv (about 3 GB, or 6.5 GB with CUDA if there is a GPU)."
	@echo "Kafka, Triton, the public encoders, and Redis, Java and Maven if missing, then go into your cache directory."
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install -q uv; }
	$(BIN)/python -P worker/deadpan/stack/packages.py $(BIN)/python --compile-bytecode $(PACKAGES)
	$(BIN)/python -m compileall -q worker training
	touch $@
