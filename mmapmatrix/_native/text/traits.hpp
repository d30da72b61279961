// What cells show of their column. Traits only add up, so those of a column are the same however its cells were shared
// out. `_table/roles.py` decides from them what the column becomes.
#pragma once

#include <cstdint>

namespace mm::text {

using Traits = uint64_t;

// clang-format off
#define MM_FOR_EACH_TRAIT(DO)                                                                                   \
    DO(NUMBER)             /* a number, an amount or a boolean */                                               \
    DO(BARE)               /* one other than zero that has no unit, currency or factor */                       \
    DO(FRACTION)           /* one that no integer type takes as it is written: 2.5, inf or 1e30 */              \
    DO(NEGATIVE)                                                                                                \
    DO(VAST)               /* one beyond 2^53, infinity too, where a value does not show how it was written */  \
    DO(BOOLEAN)                                                                                                 \
    DO(RESPELLED)          /* one that is not an integer's own spelling, such as +7 or 7.0 */                   \
    DO(PADDED)             /* an integer with zeros in front: 007 */                                            \
    DO(ROUNDED)            /* one that float32 does not keep */                                                 \
    DO(ROUNDED_WHOLE)      /* a whole number that the dtype in which it was read holds only roughly */          \
    DO(VAST_INTEGER)       /* an integer beyond 2^53. It does not count as ROUNDED, as it may leave the array */ \
    DO(LONG)               /* an integer that float64 does not hold */                                          \
    DO(BEYOND_INT64)                                                                                            \
    DO(BEYOND_64_BITS)                                                                                          \
    DO(AMOUNT)             /* a number with any of the decorations below, or with accountants' brackets */      \
    DO(CURRENCY)                                                                                                \
    DO(UNIT)               /* such as kg or % */                                                                \
    DO(OTHER_UNIT)         /* two cells differ in their unit or currency */                                     \
    DO(GROUPS)             /* thousands separators that can be nothing else: 1,234.5 */                         \
    DO(GROUPS_IN_DOUBT)    /* a separator that could be a decimal mark: 1,234 */                                \
    DO(THOUSANDS) DO(MILLIONS) DO(BILLIONS) DO(TRILLIONS) /* the letters K, M, B and T */                       \
    DO(MISSING)            /* an empty cell, or one such as NA */                                               \
    DO(MISSING_WORD)       /* only the latter */                                                                \
    DO(WORD)               /* anything that is neither a number nor a time */                                   \
    DO(TIME)               /* a date, with or without a time of day */                                          \
    DO(CLOCK)              /* one with a time of day */                                                         \
    DO(MILLISECONDS) DO(MICROSECONDS) DO(NANOSECONDS) /* the finest place that its fraction needs */            \
    DO(FAR)                /* one outside the years 1678 to 2261, which nanoseconds span */                     \
    DO(ZONED) DO(NAIVE)    /* one with an offset from UTC, and one without */                                   \
    DO(OTHER_OFFSET)       /* two cells differ in their offset */                                               \
    DO(DAY_FIRST) DO(MONTH_FIRST) /* a date that is valid in only this order */                                 \
    DO(EITHER_FIRST)       /* one that is valid in both, and means different days */                            \
    DO(YEAR_IN_DOUBT)      /* one with a year of two digits that could stand first instead: 24/01/31 */         \
    DO(YEAR_LAST)          /* one whose year of two digits could not */                                         \
    DO(CENTURY_IN_DOUBT)   /* a year of two digits from 40 to 68 */
// clang-format on

namespace trait {

#define MM_PLACE(name) name##_PLACE,
enum Place { MM_FOR_EACH_TRAIT(MM_PLACE) };
#undef MM_PLACE
#define MM_BIT(name) constexpr Traits name = Traits{1} << name##_PLACE;
MM_FOR_EACH_TRAIT(MM_BIT)
#undef MM_BIT

constexpr Traits scales = THOUSANDS | MILLIONS | BILLIONS | TRILLIONS;
constexpr Traits decorations = AMOUNT | CURRENCY | UNIT | GROUPS | GROUPS_IN_DOUBT | scales;
// What a column's values alone show, once they are parsed.
constexpr Traits of_values = NUMBER | BARE | FRACTION | NEGATIVE;

}  // namespace trait
}  // namespace mm::text
