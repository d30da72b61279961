# Run through `make fuzz`, from the root. It needs clang and its runtime: apt install clang libclang-rt-dev.
# An input that fails is written to build/fuzz/; give its path to build/fuzz/fuzzer to see it fail again.
OUT := build/fuzz
TEXT := $(basename $(notdir $(wildcard mmapmatrix/_native/text/*.cpp)))
SETS := $(if $(filter x86_64,$(shell uname -m)),avx2 avx512,$(if $(filter aarch64 arm64,$(shell uname -m)),neon))
KERNELS := $(filter-out vector_% format,$(TEXT)) $(foreach set,$(SETS),$(addsuffix .$(set),$(filter vector_%,$(TEXT))))
OBJECTS := $(patsubst %,$(OUT)/%.o,$(KERNELS) $(basename $(notdir $(wildcard tests/fuzz/*.cpp))))
FLAGS := -std=c++17 -O1 -g -Wall -Wextra -ffp-contract=off -fsigned-char -D_GLIBCXX_ASSERTIONS -Immapmatrix/_native \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
vpath %.cpp mmapmatrix/_native/text tests/fuzz

.PHONY: run
run: $(OUT)/fuzzer
	mkdir -p $(OUT)/corpus
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=1024 -timeout=20 -dict=tests/fuzz/words.dict \
		-artifact_prefix=$(OUT)/ -print_final_stats=1 $(OUT)/corpus tests/fuzz/seeds

$(OUT)/fuzzer: $(OBJECTS)
	$(FUZZ_CXX) $(FLAGS) $^ -o $@

.SECONDEXPANSION:
$(OUT)/%.o: $$(basename $$*).cpp $(wildcard mmapmatrix/_native/*.hpp mmapmatrix/_native/*/*.hpp tests/fuzz/*.hpp) tests/fuzz/fuzz.mk
	mkdir -p $(OUT)
	$(FUZZ_CXX) $(FLAGS) $(patsubst .%,-DMM_SET=%,$(suffix $*)) -c $< -o $@
