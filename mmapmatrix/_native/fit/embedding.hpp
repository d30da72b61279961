// Piecewise-linear embeddings as look-ups. A value's *place* is the number of its bin plus how far into the bin it
// lies, and its embedding is the interpolation of the two rows of a table on either side of that place.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mm::fit {

inline constexpr size_t edge_slots = 64;

struct Bins {
    const double* edges;   // edge_slots for each column: rising, and then infinite in one slot or more
    const float* missing;  // for each column, the place of a NaN
};

// Values beyond a column's edges take the place of the nearest. Gives whether no value is infinite.
template <class T>
bool find_places(const T* values, ptrdiff_t row_stride, ptrdiff_t column_stride, size_t rows, size_t columns, Bins bins,
                 float* places);

struct Lookup {
    const float* places;
    size_t rows, columns;
    const int64_t* starts;  // each column's first row of the table, and then the number of rows
    size_t size;            // of an embedding
};

// Whether each place is among its column's rows. The two functions below rely on it.
bool are_in_table(const Lookup& lookup);
void interpolate(const Lookup& lookup, const float* table, float* embeddings);
// The transpose of `interpolate`, which adds to the gradient of the table.
void add_gradients(const Lookup& lookup, const float* gradients, float* table);

}  // namespace mm::fit
