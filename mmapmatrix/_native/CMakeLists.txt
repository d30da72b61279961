cmake_minimum_required(VERSION 3.18...4.0)
project(mmapmatrix LANGUAGES NONE)

# CMake's own message for this runs to a page, and does not say what to install.
# A space in front keeps CMake from wrapping a message.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)  # so that the next attempt looks again
  message(FATAL_ERROR " Install a C++ compiler: apt install g++ or dnf install gcc-c++ or xcode-select --install")
endif()
enable_language(CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR " mmapmatrix needs GCC 12 or clang 14, or later. Install one, and name it in CXX.")
endif()
# Before that version, the system's library lacks the std::to_chars that writes floats to CSV.
if(APPLE AND CMAKE_OSX_DEPLOYMENT_TARGET AND CMAKE_OSX_DEPLOYMENT_TARGET VERSION_LESS 13.3)
  message(FATAL_ERROR " mmapmatrix needs macOS 13.3 or later. Set MACOSX_DEPLOYMENT_TARGET=13.3 or higher.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
if(NOT TARGET Python::Module)
  message(FATAL_ERROR " Install Python's headers: apt install python3-dev or dnf install python3-devel")
endif()
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)

# A file named vector_*.cpp is compiled once for each instruction set of simd/sets.hpp that the architecture has.
file(GLOB vector_sources CONFIGURE_DEPENDS */vector_*.cpp)
list(REMOVE_ITEM sources ${vector_sources})
foreach(set avx2 avx512 neon)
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
# Linux on ARM would otherwise compare bytes of text as unsigned, unlike the other systems and the vector kernels.
target_compile_options(kernels PRIVATE -fsigned-char)
install(TARGETS kernels LIBRARY DESTINATION mmapmatrix/_native)
