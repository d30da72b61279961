cmake_minimum_required(VERSION 3.18...4.0)
project(mmapmatrix LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)

# A file named vector_*.cpp is compiled once for each instruction set of simd/sets.hpp that the architecture has.
file(GLOB vector_sources CONFIGURE_DEPENDS */vector_*.cpp)
list(REMOVE_ITEM sources ${vector_sources})
foreach(set avx2 avx512)
  foreach(source ${vector_sources})
    get_filename_component(name ${source} NAME)
    file(CONFIGURE OUTPUT ${set}/${name} CONTENT [[
#include "simd/sets.hpp"
#if MM_HAS_@set@
#define MM_SET @set@
#include "@source@"
#endif
]] @ONLY)
    list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${set}/${name})
  endforeach()
endforeach()

nanobind_add_module(kernels NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(kernels PRIVATE .)
target_link_libraries(kernels PRIVATE Threads::Threads)
# Without fused multiply-add, the vector and portable kernels round alike on every machine. Nothing reads the
# floating-point flags, and minding them would keep loops with a choice from becoming vector code.
target_compile_options(kernels PRIVATE -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-trapping-math)
install(TARGETS kernels LIBRARY DESTINATION mmapmatrix/_native)
