#pragma once

#include "bindings.hpp"

namespace mm {

void bind_gather(nb::module_& module);

}  // namespace mm
