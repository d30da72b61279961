// What becomes of a daemon thread that is still in a kernel when the interpreter ends.
//
// Before Python 3.14, such a thread is ended with pthread_exit as it asks for the GIL. That unwinds its stack, and the
// destructor that was asking may not throw, so C++ aborts the process. Python 3.14 parks the thread, as is done here.
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <exception>

#include "bind/bindings.hpp"

namespace mm::bind {
namespace {

const std::vector<unsigned long>* daemons = nullptr;  // never freed, as a thread may come by after static destructors
std::terminate_handler earlier_handler = nullptr;

void park_or_abort() {
    const bool is_daemon = std::count(daemons->begin(), daemons->end(), PyThread_get_thread_ident());
    while (is_daemon && !Py_IsInitialized()) pause();
    earlier_handler();
}

}  // namespace

void bind_exit(nb::module_& module) {
    module.def(
        "park_at_exit",
        [](const std::vector<unsigned long>& threads) {
            const bool is_first = !daemons;
            daemons = new std::vector(threads);
            if (is_first) earlier_handler = std::set_terminate(park_or_abort);
        },
        "threads"_a, "Keep these threads from aborting the process, if they return to an interpreter that has ended.");
}

}  // namespace mm::bind
