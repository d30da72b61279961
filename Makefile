PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NATIVE := $(wildcard mmapmatrix/_native/*.hpp mmapmatrix/_native/*/*.[ch]pp) mmapmatrix/_native/CMakeLists.txt
# With it, every process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: install demo lint test test-browser check-wheel stubs fuzz clean

install: $(VENV)/built

$(VENV)/tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --no-compile --group dev
	touch $@

$(VENV)/built: $(VENV)/tools $(NATIVE)
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@

demo: install
	$(BIN)/python docs/demo.py build/demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests fill the cores by themselves, so torch and BLAS get one thread each.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

$(VENV)/browser-tools: $(VENV)/built
	$(BIN)/pip install --quiet --group browser
	touch $@

# It needs the system's Chromium, as Playwright's own is never downloaded.
test-browser: $(VENV)/browser-tools
	$(BIN)/pytest -q tests/jupyterlab

check-wheel: install
	rm -rf dist
	$(BIN)/python -m build --no-isolation
	$(BIN)/python tests/check_install.py "dist/*.whl"

stubs: install
	$(BIN)/python -m nanobind.stubgen -q -m mmapmatrix._native.kernels -o mmapmatrix/_native/kernels.pyi

FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 1200
fuzz:
	$(MAKE) -f tests/fuzz/fuzz.mk FUZZ_CXX="$(FUZZ_CXX)" FUZZ_SECONDS=$(FUZZ_SECONDS)

clean:
	rm -rf $(VENV) build dist
