#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "cpu.hpp"

NB_MODULE(kernels, module) {
    // Arrays over maps may outlive the interpreter's last collection, which is no leak.
    nb::set_leak_warnings(false);

    module.def(
        "kernel_name", [] { return mm::use_avx2 ? "avx2" : "portable"; }, "Which kernels run.");
    module.def(
        "allow_vector", [](bool allowed) { mm::use_avx2 = allowed && mm::cpu_has_avx2(); }, "allowed"_a,
        "Switch to the portable kernels and back, so that tests can compare the two.");

    mm::bind_format(module);
    mm::bind_mapping(module);
    mm::bind_moments(module);
    mm::bind_rows(module);
    mm::bind_text(module);
}
