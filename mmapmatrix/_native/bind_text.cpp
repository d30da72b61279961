#include "bindings.hpp"

void mm::bind_text(nb::module_&) {}
