#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bind/bindings.hpp"
#include "dispatch.hpp"

NB_MODULE(kernels, module) {
    // Arrays over maps may outlive the interpreter's last collection, which is no leak.
    nb::set_leak_warnings(false);

    module.def(
        "instruction_sets",
        [] {
            std::vector<std::string> names;
            for (const auto& each : mm::instruction_sets) {
                if (each.is_supported()) names.push_back(each.name);
            }
            return names;
        },
        "Those that this processor can run, from the portable one to the fastest.");
    module.def(
        "use_instruction_set",
        [](const std::string& name) {
            for (const auto& each : mm::instruction_sets) {
                if (each.name == name && each.is_supported()) return mm::instruction_set.exchange(&each)->name;
            }
            throw std::invalid_argument("this processor cannot run " + name);
        },
        "name"_a, "Force the kernels of one instruction set. Gives the name of the one that ran until now.");

    mm::bind::bind_arrow(module);
    mm::bind::bind_categories(module);
    mm::bind::bind_columns(module);
    mm::bind::bind_fit(module);
    mm::bind::bind_format(module);
    mm::bind::bind_mapping(module);
    mm::bind::bind_moments(module);
    mm::bind::bind_network(module);
    mm::bind::bind_pairs(module);
    mm::bind::bind_rasters(module);
    mm::bind::bind_reader(module);
    mm::bind::bind_profiles(module);
    mm::bind::bind_rows(module);
    mm::bind::bind_scans(module);
    mm::bind::bind_text(module);
    mm::bind::bind_sides(module);
    mm::bind::bind_keys(module);
    mm::bind::bind_exit(module);
    mm::bind::bind_text_columns(module);
}
