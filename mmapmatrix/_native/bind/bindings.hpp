// What the files of bind/ share. They alone know Python, and check every length and index.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "element.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace mm::bind {

// An array that is written to must be bound with noconvert(), or the writes go to a copy.
template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using Table = nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using AnyTable = nb::ndarray<nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using AnyConstTable = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

inline void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

template <class Array>
ElementType element_type(const Array& array) {
    const auto code = nb::dlpack::dtype_code(array.dtype().code);
    using Code = nb::dlpack::dtype_code;
    const char kind = code == Code::Float ? 'f' : code == Code::Int ? 'i' : code == Code::UInt ? 'u' : '?';
    return {kind, array.itemsize()};
}

void bind_arrow(nb::module_& module);
void bind_categories(nb::module_& module);
void bind_columns(nb::module_& module);
void bind_exit(nb::module_& module);
void bind_fit(nb::module_& module);
void bind_format(nb::module_& module);
void bind_gather(nb::module_& module);
void bind_keys(nb::module_& module);
void bind_mapping(nb::module_& module);
void bind_moments(nb::module_& module);
void bind_network(nb::module_& module);
void bind_pairs(nb::module_& module);
void bind_reader(nb::module_& module);
void bind_rasters(nb::module_& module);
void bind_profiles(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_scans(nb::module_& module);
void bind_sides(nb::module_& module);
void bind_text(nb::module_& module);
void bind_text_columns(nb::module_& module);

}  // namespace mm::bind
