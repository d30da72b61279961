// Memory maps that keep no file descriptor, which Python's own do before 3.13.
#include <sys/mman.h>
#include <unistd.h>

#include "bind/bindings.hpp"

namespace mm::bind {
namespace {

struct Mapping {
    void* address;
    size_t size;
};

[[noreturn]] void raise_os_error() {
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
}

nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>> map_file(int descriptor, size_t size) {
    void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (address == MAP_FAILED) raise_os_error();
    nb::capsule owner(new Mapping{address, size}, [](void* pointer) noexcept {
        auto* mapping = static_cast<Mapping*>(pointer);
        munmap(mapping->address, mapping->size);
        delete mapping;
    });
    return {static_cast<const uint8_t*>(address), {size}, owner};
}

}  // namespace

void bind_mapping(nb::module_& module) {
    module.def("map_file", &map_file, "descriptor"_a, "size"_a,
               "The file's first bytes, read-only. They stay mapped until the last view of them is gone.");
}

}  // namespace mm::bind
