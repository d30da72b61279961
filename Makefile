PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NATIVE := $(wildcard mmapmatrix/_native/*.hpp mmapmatrix/_native/*/*.[ch]pp) mmapmatrix/_native/CMakeLists.txt
# With it, every process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(abspath $(BIN)):$(PATH)
# Make's own default is g++, which a machine with only clang lacks. CMake looks for c++ first.
ifeq ($(origin CXX),default)
CXX := c++
endif
stop = { echo '$(1)' >&2; exit 1; }

.PHONY: install demo lint test test-slow test-docs test-browser install-newest test-newest check-wheel check-install
.PHONY: stubs fuzz clean

# Each step adds to the environment only what its targets need.
install: $(VENV)/tools

# A fault shows here, before minutes of downloads.
$(VENV)/build-tools: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null || \
		$(call stop,Install Python 3.11 or later; if it is not python3 then add PYTHON=its-name to this command.)
	@$(CXX) --version > /dev/null 2>&1 || \
		$(call stop,Install a C++ compiler: apt install g++ or dnf install gcc-c++ or xcode-select --install)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --no-compile --group build
	touch $@

$(VENV)/built: $(VENV)/build-tools $(NATIVE)
	$(BIN)/pip install --quiet --no-compile --no-build-isolation --editable .
	touch $@

$(VENV)/demo-tools: pyproject.toml | $(VENV)/built
	$(BIN)/pip install --quiet --no-compile --group demo
	touch $@

$(VENV)/tools: pyproject.toml | $(VENV)/demo-tools $(VENV)/built
	$(BIN)/pip install --quiet --no-compile --group dev
	touch $@

demo: $(VENV)/demo-tools
	$(BIN)/python docs/demo.py build/demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests fill the cores by themselves, so torch and BLAS get one thread each.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal
# These start many programs. Without them and the slow tests, those of `make test` take under four minutes on two cores.
DOC_TESTS := tests/manual tests/test_notebooks.py
QUICK_TESTS := -m "not slow and not exhaustive" $(addprefix --ignore ,$(DOC_TESTS))

test: lint
	$(PYTEST) $(QUICK_TESTS)

test-slow: install
	$(PYTEST) -m "slow and not exhaustive"

test-docs: install
	$(PYTEST) $(DOC_TESTS)

$(VENV)/browser-tools: $(VENV)/tools
	$(BIN)/pip install --quiet --group browser
	touch $@

# It needs the system's Chromium, as Playwright's own is never downloaded.
test-browser: $(VENV)/browser-tools
	$(BIN)/pytest -q tests/jupyterlab

# The newest Python for which every dependency has a wheel. Delete build/newest to get the releases that have come since.
NEWEST_PYTHON ?= 3.14
CONDA ?= micromamba
NEWEST := $(abspath build/newest)/$(NEWEST_PYTHON)
NEWEST_PIP := $(NEWEST)/env/bin/python -m pip install --quiet --no-compile --root-user-action ignore
NEWEST_TESTS ?= -n auto --dist worksteal $(QUICK_TESTS)

install-newest: $(NEWEST)/built
install-newest test-newest: export PATH := $(NEWEST)/env/bin:$(PATH)

# torch comes from conda-forge too, and without MKL, since PyPI's brings gigabytes of CUDA.
$(NEWEST)/python:
	@command -v $(CONDA) > /dev/null || $(call stop,Install micromamba or add CONDA=conda to this command.)
	rm -rf $(NEWEST)
	$(CONDA) create --quiet --yes --prefix $(NEWEST)/env --override-channels --channel conda-forge \
		python=$(NEWEST_PYTHON) "pip>=25.1" "pytorch=*=cpu_generic*"
	touch $@

$(NEWEST)/tools: pyproject.toml $(NEWEST)/python
	$(NEWEST_PIP) --upgrade --group build --group test numpy scipy h5py
	touch $@

# The other builds test the optimized kernels. -O1 compiles much sooner, and the quick tests hardly notice it.
$(NEWEST)/built: $(NEWEST)/tools $(NATIVE)
	MAKEFLAGS= $(NEWEST_PIP) --no-build-isolation --editable . --config-settings build-dir=$(NEWEST)/kernels \
		--config-settings cmake.define.CMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG"
	touch $@

# Python warns at each fork of a process that has threads, and some tests fork on purpose.
test-newest: install-newest
	OMP_NUM_THREADS=1 $(NEWEST)/env/bin/pytest -q -W error -W "ignore:This process (pid:DeprecationWarning" $(NEWEST_TESTS)

check-wheel: install
	rm -rf dist
	MAKEFLAGS= $(BIN)/python -m build --no-isolation
	$(BIN)/python tests/check_install.py "dist/*.whl"

# The other ways to install. As the URL names a commit, pip builds it only once.
GIT_URL = git+file://localhost$(CURDIR)@$(shell git rev-parse HEAD)
check-install: check-wheel
	$(BIN)/python tests/check_install.py "dist/*.whl" --extras
	$(BIN)/python tests/check_install.py "$(GIT_URL)"
	$(BIN)/python tests/check_install.py "$(GIT_URL)" --extras

stubs: install
	$(BIN)/python -m nanobind.stubgen -q -m mmapmatrix._native.kernels -o mmapmatrix/_native/kernels.pyi

FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 1200
fuzz:
	$(MAKE) -f tests/fuzz/fuzz.mk FUZZ_CXX="$(FUZZ_CXX)" FUZZ_SECONDS=$(FUZZ_SECONDS)

include tests/platforms/platforms.mk

clean:
	rm -rf $(VENV) build dist
