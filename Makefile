PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NATIVE := $(wildcard mmapmatrix/_native/*.cpp mmapmatrix/_native/*.hpp) mmapmatrix/_native/CMakeLists.txt
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: fuzz install test lint stubs clean

install: $(VENV)/built

$(VENV)/tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet --no-compile --group dev
	touch $@

$(VENV)/built: $(VENV)/tools $(NATIVE)
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -q -n auto

stubs: install
	$(BIN)/python -m nanobind.stubgen -q -m mmapmatrix._native.kernels -o mmapmatrix/_native/kernels.pyi

FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 1200
fuzz:
	$(MAKE) -f tests/fuzz/fuzz.mk FUZZ_CXX="$(FUZZ_CXX)" FUZZ_SECONDS=$(FUZZ_SECONDS)

clean:
	rm -rf $(VENV) build dist
