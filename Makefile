# Each target sets up what it needs. Only Python 3.11 or later and make must be there.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
LOCK := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate

.PHONY: demo test-unit test test-slow test-newest test-oldest test-cluster test-cluster-api differential fuzz lint bench soak lock manifests dist

demo: $(READY)
	$(BIN)/machine-approver demo $(ARGS)

# These start no process and no control plane.
test-unit: $(READY)
	$(BIN)/pytest tests/unit $(ARGS)

# Each API server that a test starts then takes two fifths less CPU, and 100 MiB more.
test: export GOGC := 400
test: export GOMAXPROCS := 1

# The unit and integration tests, and the quick ones of tests/system.
# They start hundreds of processes, and PYTHONDONTWRITEBYTECODE would have each one compile.
# Some files start control planes of their own, so each file stays on one worker.
# In their own order the unit tests come last, and fill the gaps beside the last long test.
test: $(READY)
	$(BIN)/python -m compileall -q approver
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder -m "not slow" $(ARGS)

# Those in tests/system/slow mostly wait for time limits to pass, so many run at once.
test-slow: $(READY)
	$(BIN)/python -m compileall -q approver
	$(BIN)/pytest --numprocesses 3 -m slow $(ARGS)
	$(BIN)/pytest --numprocesses 6 --maxschedchunk 1 tests/system/slow $(ARGS)

# These need uv. They test what pyproject.toml allows, rather than the lock.
test-newest: RESOLUTION := highest
test-oldest: RESOLUTION := lowest-direct
test-newest test-oldest:
	uv venv --quiet --clear --seed --python 3.11 .venv-$@
	uv pip install --quiet --python .venv-$@ --group dev
	uv pip install --quiet --python .venv-$@ --upgrade --resolution $(RESOLUTION) --editable '.[demo]'
	touch .venv-$@/.ready
	$(MAKE) test VENV=.venv-$@

# Real nodes in QEMU guests. It needs root, to install packages and to make a network namespace.
test-cluster: $(READY)
	$(BIN)/python -m compileall -q approver
	$(BIN)/python -m tests.system.nodes $(ARGS)

test-cluster-api: $(READY)
	CLUSTER_API_BUILD="$(BUILD)" $(BIN)/pytest tests/system/cluster_api $(ARGS)

bench: $(READY)
	$(BIN)/python -m bench $(ARGS)

differential: $(READY)
	$(BIN)/python -m tests.system.differential $(ARGS)

# atheris has wheels for few platforms, so it is not in the lock.
fuzz: $(READY)
	$(BIN)/pip install --quiet atheris==3.0.0
	$(BIN)/python -m tests.system.fuzz $(ARGS)

soak: $(READY)
	$(BIN)/python -m tests.system.faults --soak 600 $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

manifests: $(READY)
	$(BIN)/python manifests/render.py

# All of a release but its image, whose repository is IMAGE.
dist: $(READY)
	rm -rf dist
	$(BIN)/hatchling build --target wheel
	$(BIN)/python manifests/render.py --release dist --image "$(IMAGE)"

# Needs uv. The image is built from, and holds, the versions that the tests ran with.
lock:
	$(LOCK) pyproject.toml --extra demo --group dev --output-file requirements/dev.txt
	$(LOCK) pyproject.toml --constraints requirements/dev.txt --output-file requirements/runtime.txt
	echo hatchling | $(LOCK) - --constraints requirements/dev.txt --output-file requirements/build.txt

$(READY): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --require-hashes --requirement requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
