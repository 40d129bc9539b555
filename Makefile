BIN := .venv/bin
# The lab and the kernel tests need root.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: setup lab test test-long test-unit test-kernel test-upgrade test-walk test-workloads bench lint lock wheel

setup: .venv/.installed $(BIN)/pulumi

.venv/.installed: pyproject.toml requirements.lock
	bash tools/setup.sh python
	touch $@

$(BIN)/pulumi: | .venv/.installed
	bash tools/setup.sh pulumi

lab: setup
	$(SUDO) $(BIN)/oci-slurm lab up
	@echo "Try: $(SUDO) $(BIN)/oci-slurm lab ssh -- sinfo    Remove it: $(SUDO) $(BIN)/oci-slurm lab down"

test: lint
	bash tools/setup.sh tofu
	bash tools/setup.sh actionlint
	bash tools/test.sh 'not long and not upgrade and not workloads and not kernel'

test-long: setup
	bash tools/test.sh '(lab or long) and not upgrade and not workloads'

test-upgrade: setup
	$(SUDO) $(BIN)/pytest -m upgrade -v tests/lab/upgrade

SEED ?= 1
STEPS ?= 50
test-walk: setup
	$(SUDO) env OCI_SLURM_WALK=$(SEED):$(STEPS) $(BIN)/pytest -s -v tests/lab/walk

test-workloads: setup
	$(SUDO) $(BIN)/pytest -m workloads -v --durations=10 tests/lab/workloads

test-unit: setup
	$(BIN)/pytest -q -m 'not provider and not slow and not lab and not kernel'

test-kernel: setup
	$(SUDO) $(BIN)/pytest -m kernel -v --durations=10 tests/kernel

bench: setup
	$(SUDO) $(BIN)/python -m benchmarks $(ONLY)

lint: setup
	bash tools/lint.sh

wheel:
	bash tools/setup.sh wheel

lock:
	bash tools/setup.sh lock
