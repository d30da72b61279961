# The checks of other compilers, processors and systems. The Makefile includes this, and docs/platforms.md describes it.
.PHONY: test-platforms test-libcxx test-arm check-macos cases

test-platforms: test-libcxx test-arm check-macos

# ---- Building the kernels another way, and testing that build

# $(call build_kernels,FOLDER,PYTHON,COMPILER,FLAGS) builds as pip does, but stops at a warning.
build_kernels = $(BIN)/cmake -S mmapmatrix/_native -B $(1) -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
	-DPython_EXECUTABLE=$(abspath $(2)) -Dnanobind_DIR="$$($(BIN)/python -m nanobind --cmake_dir)" \
	-DCMAKE_CXX_COMPILER=$(3) -DCMAKE_CXX_FLAGS="-Werror $(4)" && MAKEFLAGS= $(BIN)/cmake --build $(1) -- --quiet

# $(call test_kernels,FOLDER,PYTHON) runs pytest with that build, in a locale that writes a decimal comma.
test_kernels = OMP_NUM_THREADS=1 CASES=build/cases.pickle LOCPATH=$(abspath build/locales) \
	$(2) -m tests.platforms.run_tests $(1) de_DE.UTF-8 -q -p no:cacheprovider tests/platforms/replay.py

COMMA_LOCALE := build/locales/de_DE.UTF-8/LC_NUMERIC
$(COMMA_LOCALE):
	mkdir -p $(@D)
	localedef --inputfile de_DE --charmap UTF-8 $(@D)

# FLOATS may name a folder of further strings with their known bits.
cases: $(VENV)/tools $(COMMA_LOCALE)
	$(BIN)/python -m tests.platforms.make_cases build/cases.pickle $(FLOATS)

# Between them, these reach every vector kernel.
KERNEL_TESTS := tests/native/test_words.py tests/text/test_vectors.py tests/text/test_spellings.py \
	tests/text/test_amounts.py tests/text/test_times.py \
	tests/table/test_moments.py tests/matrix/test_quantiles.py tests/native/test_gram.py tests/order/test_permutation.py \
	tests/native/test_interleave.py tests/store/test_gather.py tests/base/test_system.py

# This build is the nearest to a Mac's that can run here, so it also takes a Mac's side of system.hpp.
LIBCXX_TESTS ?= $(KERNEL_TESTS) tests/write/test_csv.py tests/matrix/test_reductions.py tests/torch/test_direct_reads.py
test-libcxx: cases
	$(call build_kernels,build/libcxx,$(BIN)/python,clang++,-stdlib=libc++ -DMM_LIKE_MACOS)
	$(call test_kernels,build/libcxx,$(BIN)/python) $(LIBCXX_TESTS)

ARM := build/arm/system
$(ARM)/python: tests/platforms/arm_python.sh pyproject.toml | $(VENV)/tools
	$< $(@D) $(BIN)/python

ARM_CXX ?= aarch64-linux-gnu-g++
ARM_FLAGS := -idirafter $(abspath $(ARM))/root/usr/include $(if $(findstring clang,$(ARM_CXX)),--target=aarch64-linux-gnu)
ARM_TESTS ?= $(KERNEL_TESTS) -k "replay or neon or test_system"
# Pages are as large as on Apple's processors.
test-arm: export QEMU_PAGESIZE = 16384
test-arm: $(ARM)/python cases
	$(call build_kernels,build/arm/$(notdir $(ARM_CXX)),$<,$(ARM_CXX),$(ARM_FLAGS))
	$(call test_kernels,build/arm/$(notdir $(ARM_CXX)),$<) $(ARM_TESTS)

# ---- Compiling every file against Darwin's headers, which come with zig. Nothing is linked or run.

MACOS_ARCH ?= aarch64
MACOS_SET := $(if $(filter aarch64,$(MACOS_ARCH)),neon,avx2)
MACOS_OBJECTS := $(patsubst mmapmatrix/_native/%.cpp,build/macos/$(MACOS_ARCH)/%.o,$(filter %.cpp,$(NATIVE)))
# With the annotations, whatever Apple's libc++ gained after the oldest macOS that we support is an error.
MACOS_FLAGS := -target $(MACOS_ARCH)-macos.13.3 -std=c++17 -O0 -g0 -fno-sanitize=all -Wall -Wextra -Werror -Wno-psabi \
	-U_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS -D_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=1 -Immapmatrix/_native

check-macos: $(MACOS_OBJECTS)
	@echo "$(words $^) files compile for macOS on $(MACOS_ARCH)"
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin

$(VENV)/zig: pyproject.toml | $(VENV)/tools
	$(BIN)/pip install --quiet --no-compile --group platforms
	touch $@

build/macos/includes: $(VENV)/zig
	mkdir -p $(@D)
	$(BIN)/python -c 'import nanobind, sysconfig; print(nanobind.include_dir(), sysconfig.get_path("include"), sep="\n")' \
		| sed 's/.*/-isystem "&"/' > $@

ZIG ?= $(BIN)/python -m ziglang
build/macos/$(MACOS_ARCH)/%.o: mmapmatrix/_native/%.cpp $(filter %.hpp,$(NATIVE)) build/macos/includes
	@mkdir -p $(@D)
	@ZIG_GLOBAL_CACHE_DIR=build/macos/cache ZIG_LOCAL_CACHE_DIR=build/macos/cache xargs < build/macos/includes \
		$(ZIG) c++ $(MACOS_FLAGS) $(if $(findstring /vector_,$*),-DMM_SET=$(MACOS_SET)) -c $< -o $@
