#include "bindings.hpp"

void mm::bind_rows(nb::module_&) {}
