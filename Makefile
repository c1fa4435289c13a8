PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(PYTHON) -m pip --python $(BIN)/python install --quiet --disable-pip-version-check -c constraints.txt

# uv is several times as fast as pip, but does not read pip's settings: behind a mirror, pip takes over.
install = $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e '$(1)' || $(PIP) -e '$(1)'

# The tests start the service hundreds of times. Without cached bytecode, each start compiles every dependency.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help run demo test lint format openapi chart-rules schemas reference lock servers bench chaos image

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' Makefile | expand -t 14

run: $(VENV)/.run ## Start the service on SQLite; CONFIG=FILE names a configuration
	@$(BIN)/burnwarden serve $(if $(CONFIG),--config '$(CONFIG)') $(ARGS)

demo: $(VENV)/.run ## Start the service on a simulated fleet
	@$(BIN)/burnwarden demo $(ARGS)

test: $(VENV)/.dev servers ## Run the tests; ARGS goes to pytest
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.dev ## Check style, types, layers and the API description
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/burnwarden openapi | diff -u openapi.yaml - || { echo 'openapi.yaml is stale: run `make openapi`'; exit 1; }

format: $(VENV)/.dev ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

openapi: $(VENV)/.run ## Write openapi.yaml from the code
	$(BIN)/burnwarden openapi > $(VENV)/openapi.yaml && mv $(VENV)/openapi.yaml openapi.yaml

chart-rules: $(VENV)/.run ## Write the Helm chart's Prometheus rules from the code
	for part in self gates slos; do \
		$(BIN)/burnwarden rules --only $$part > deploy/helm/burnwarden/files/rules-$$part.yaml || exit; \
	done

schemas: $(VENV)/.dev ## Write the current schemas of the stored documents from the code
	$(BIN)/python -m tests.store.schemas

reference: $(VENV)/.dev ## Write the manual's reference tables from the code and openapi.yaml
	$(BIN)/python -m tests.docs.reference

lock: $(BIN)/uv ## Bring constraints.txt in step with pyproject.toml; ARGS=--upgrade takes new versions
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.15 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

servers: ## Install the real servers that the tests start, where that is possible
	@scripts/install-servers

bench: $(VENV)/.dev servers ## Measure speed on loopback
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(VENV)/.dev servers ## Check the guarantees under crashes and outages, on loopback
	$(BIN)/python -m benchmarks.chaos $(ARGS)

image: export IMAGE ?= localhost/burnwarden
image: export BUILDAH_ISOLATION ?= chroot
image: export STORAGE_DRIVER ?= vfs
image: $(VENV)/.dev servers ## Build the image with buildah and run the main job in it; needs root
	scripts/build-image $(IMAGE)
	$(BIN)/pytest tests/image/check_image.py

$(BIN)/uv:
	@echo 'Setting up $(VENV)'
	@$(PYTHON) -m venv --without-pip $(VENV)
	@$(PIP) uv

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/uv
	@echo 'Installing Burnwarden into $(VENV)'
	@$(call install,.)
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	@echo 'Installing Burnwarden and the development tools into $(VENV)'
	@$(call install,.[dev])
	@touch $(VENV)/.run $@
