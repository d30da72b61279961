// The second half of the vector conversion: from digits to a dtype, with a proof that each cell is rounded
// correctly. Each function here stores a group of cells, and gives a bit for each that it could not prove.
#include <limits>

#include "text/vector_digits.hpp"

namespace mm::text {
namespace {

template <class T, class Vector>
MM_VECTOR MM_INLINE void store_as(T* out, Vector values) {
    typedef T Converted __attribute__((vector_size(sizeof(Vector) / sizeof(values[0]) * sizeof(T))));
    const Converted converted = __builtin_convertvector(values, Converted);
    std::memcpy(out, &converted, sizeof converted);
}

MM_VECTOR MM_INLINE Singles to_singles(Words values) { return __builtin_convertvector(Integers(values), Singles); }
MM_VECTOR MM_INLINE Doubles with_sign(Doubles size, Lanes negative) { return Doubles(Lanes(size) | negative); }

template <class T>
MM_VECTOR MM_INLINE unsigned convert_small(const char* text, const uint32_t* begins, const uint32_t* ends, T* out) {
    const Words unused = 4 - (load<Words>(ends) - load<Words>(begins));
    const Lanes digits = Lanes(shifted_up(Words(digit_values(Lanes(load_fours(text, begins)))), unused << 3));
    const Words values = Words(four_and_four(digits));
    Words faults = (unused & ~3u) | Words(above_nine(digits));
    if constexpr (sizeof(T) == 1 || std::is_same_v<T, Half>) {
        constexpr int exact_bits = is_float<T> ? 11 : std::is_signed_v<T> ? 7 : 8;
        faults |= values >> exact_bits;
    }
    if constexpr (std::is_same_v<T, Half>) {
        store_halves(out, to_singles(values));
    } else {
        store_as(out, Integers(values));
    }
    return nonzero(faults);
}

// Clinger's fast path: a float holds the digits and the power of ten exactly, so the one division rounds correctly.
template <class T>
MM_VECTOR MM_INLINE unsigned convert_brief(const char* text, const uint32_t* begins, const uint32_t* ends, char decimal, T* out) {
    static constexpr float powers[] = {1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1};
    const Words characters = load<Words>(ends) - load<Words>(begins), lengths = characters << 3;
    const Brief even = read_brief(text, begins, Lanes(lengths) & UINT32_MAX, decimal);
    const Brief odd = read_brief(text, begins + 1, Lanes(lengths) >> 32, decimal);
    const Words sign = paired(even.sign, odd.sign), point = paired(even.point, odd.point), length = lengths - sign;
    const Lanes groups = packed(four_and_three(even.digits), four_and_three(odd.digits));
    const Singles digits = to_singles(Words(add_short_pairs(groups, join_seven | join_seven << 32)));
    const Singles divisors = Singles(Words(look_up(powers, point >> 3)) | sign << 28);
    if constexpr (std::is_same_v<T, float>) {
        store(out, digits / divisors);
    } else {
        store(out, to_doubles<0>(digits) / to_doubles<0>(divisors));
        store(out + lanes, to_doubles<1>(digits) / to_doubles<1>(divisors));
    }
    // One to eight characters, of which one to seven are digits.
    const Words lacks_digits = Words(excess(Lanes(Words{} + 16), Lanes(length + point)));
    const Words faults = (characters & ~15u) | (((length - 8) | point) & ~63u) | lacks_digits;
    if (!any(Lanes(faults) | above_nine(bytes_max(even.digits, odd.digits)))) return 0;
    return nonzero(faults | paired(sum_of_bytes(above_nine(even.digits)), sum_of_bytes(above_nine(odd.digits))));
}

constexpr double fractions[] = {1e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1};
constexpr double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
// 10^(16 * n), where n is four bits in two's complement.
constexpr double large_powers[] = {1,      1e16,   1e32,  1e48,  1e64,  1e80,  1e96,  1e112,
                                   1e-128, 1e-112, 1e-96, 1e-80, 1e-64, 1e-48, 1e-32, 1e-16};
// What each of them lacks, as a double.
constexpr double large_power_rests[] = {
    0, 0, -0x1.3107f00000000p+52, -0x1.14b4c7a76a406p+105,
    -0x1.2ac340948e389p+157, -0x1.08f322e84da10p+204, -0x1.ae9d180b58861p+264, 0x1.4f01f167b5e30p+318,
    -0x1.afa9c1a60497dp-480, 0x1.bea6a30bdaffap-427, 0x1.cd88ede5810c7p-373, 0x1.a5dccd879fc96p-321,
    0x1.a53f2398d747bp-268, 0x1.595560c018581p-215, -0x1.a2cc10f3892d4p-161, 0x1.5b4c2ebe68799p-109};

// Rounding by an interval: the true value lies between two bounds, and where they round alike, so does it.
template <Spelling spelling, class T>
MM_VECTOR MM_INLINE unsigned finish_between_bounds(Digits digits, T* out) {
    // The margin covers five roundings of doubles and, for a half, that of the float on the way.
    constexpr double margin = sizeof(T) == 4 ? 0x1p-49 : 0x1p-22;
    Doubles scale = look_up(fractions, digits.power), above = digits.integer;
    if constexpr (spelling == Spelling::Any) {
        scale *= look_up(large_powers, digits.power >> 4);
        digits.faults |= (digits.power + 128) & ~uint64_t{255};
    }
    if constexpr (spelling != Spelling::Short) above = Counts(digits.length) > 128 ? above + 1 : above;
    scale = with_sign(scale, digits.negative);
    Floats inner = to_floats(digits.integer * (scale * (1 - margin))), outer = to_floats(above * (scale * (1 + margin)));
    // A larger value may be a rounded whole number, which read_cell reports.
    const auto is_large = magnitude(outer) >= float(exact_integer_limit<T> - 1);
    if constexpr (std::is_same_v<T, Half>) {
        store_halves(out, inner);
        inner = rounded_to_halves(inner), outer = rounded_to_halves(outer);
    } else {
        store(out, inner);
    }
    return nonzero(digits.faults) | bits_of((inner != outer) | is_large);
}

// The cells for which the floats in `values` are not proved to keep what was written, as `keeps` defines that. Errors
// count in the 23rd digit, and an exact product gives them. Small and Brief cells need no proof: float32 keeps every
// number of seven digits that has no exponent.
template <Spelling spelling>
MM_VECTOR MM_INLINE unsigned unkept(Digits digits, const char* text, const uint32_t* begins, const float* values) {
    constexpr uint64_t sign = uint64_t{1} << 63;
    const Doubles value = Doubles(Lanes(load_as_doubles(values)) & ~sign), written = digits.integer * 1e8;
    const Lanes places = (digits.length >> 3) + Lanes(Counts(digits.point) < Counts(digits.length));  // less the point
    const Doubles last_place = look_up(powers, excess(all(23), places));
    Counts is_kept = (Counts(places) < 7) | ((Counts(places) > 7) & (written < last_place * 0x1p23));
    if constexpr (spelling == Spelling::Any) is_kept &= (value >= 0x1p-126) | (digits.integer == 0);
    if (!any(Lanes(~is_kept))) return 0;

    const Lanes decimals = kept_digits - digits.power;
    Doubles scale = look_up(powers, decimals);
    if constexpr (spelling == Spelling::Any) scale = Counts(decimals) > 15 ? scale * 1e16 : scale;
    const Doubles product = value * scale;
    Doubles error = ((product - digits.integer) + multiply_add(value, scale, -product)) * 1e8, bound = last_place * 0.499;
    Counts is_provable = Counts(places) > 7;
    if constexpr (spelling != Spelling::Short) {
        error -= read_next_eight(text, begins, digits.length);
        bound = written >= last_place * 1.001e15 ? last_place * 0.505 : bound;
        is_provable &= (Counts(places) <= 23) & (Counts(decimals) >= 0) & (Counts(decimals) <= 22);
    }
    is_kept |= is_provable & (Doubles(Lanes(error) & ~sign) < bound);
    // Seven places without an exponent are a Brief cell's.
    return bits_of(~(is_kept | ((Counts(places) == 7) & (Counts(digits.power << 3) == Counts(digits.point)))));
}

// The proof by an interval for a double of up to 23 digits, in double-double arithmetic (Dekker, 1971).
MM_VECTOR MM_INLINE unsigned finish_in_pairs(Digits digits, Doubles next_eight, double* out) {
    const Doubles shift = Doubles{} + 1e8, shifted = digits.integer * shift;
    const Doubles added = multiply_add(digits.integer, shift, -shifted) + next_eight;
    const Doubles integer = shifted + added, integer_rest = added - (integer - shifted);

    const Lanes power = digits.power - (kept_digits + 8);
    const Doubles small = look_up(powers, power), large = look_up(large_powers, power >> 4), scale = small * large;
    const Doubles scale_rest = multiply_add(small, look_up(large_power_rests, power >> 4), multiply_add(small, large, -scale));

    const Doubles value = integer * scale, margin = value * 0x1p-98;  // the errors add up to less than 2^-101
    const Doubles rest = multiply_add(integer_rest, scale, multiply_add(integer, scale_rest, multiply_add(integer, scale, -value)));
    const Doubles inner = value + (rest - margin), outer = value + (rest + margin);
    store(out, with_sign(inner, digits.negative));
    const Lanes faults = digits.faults | ((power + 128) & ~uint64_t{255}) | excess(digits.length, all(192));
    return nonzero(faults) | bits_of((inner != outer) | (outer >= exact_integer_limit<double> - 1));
}

// Clinger's fast path for doubles: exact operands and one rounding. Below 1e15, 15 digits give a whole double only if
// they are whole.
template <Spelling spelling, class T>
MM_VECTOR MM_INLINE unsigned finish_exactly(Digits digits, T* out) {
    const Lanes decimals = kept_digits - digits.power;
    Doubles divisor = look_up(powers, decimals);
    if constexpr (spelling == Spelling::Any) {
        divisor *= look_up(large_powers, decimals >> 4);
        digits.faults |= excess(decimals, all(22)) | excess(digits.length, all(128));
    }
    const Doubles value = with_sign(digits.integer / divisor, digits.negative);
    if constexpr (is_float<T>) {
        store(out, value);
        return nonzero(digits.faults);
    } else {
        const Counts fits = (value >= double(std::numeric_limits<T>::lowest())) & (value <= double(std::numeric_limits<T>::max())) &
                            (value == rounded_down(value)) & (digits.faults == 0);
        store_as(out, Doubles(Counts(value) & fits));
        return bits_of(~fits);
    }
}

constexpr size_t most_characters[] = {4, 10, 16, 24, 32};  // with a separator, roughly

template <Spelling spelling>
constexpr size_t group_cells = spelling <= Spelling::Brief ? 2 * lanes : lanes;

template <Spelling spelling, class T, bool minds_digits>
MM_VECTOR MM_INLINE unsigned convert_group(const char* text, const uint32_t* begins, const uint32_t* ends, char decimal, T* out) {
    if constexpr (spelling == Spelling::Small) {
        return convert_small(text, begins, ends, out);
    } else if constexpr (spelling == Spelling::Brief) {
        return convert_brief(text, begins, ends, decimal, out);
    } else if constexpr (minds_digits) {
        const Digits digits = read_digits<spelling>(text, begins, ends, decimal);
        const unsigned unproved = finish_between_bounds<spelling>(digits, out);
        return unproved | unkept<spelling>(digits, text, begins, out);
    } else if constexpr (is_float<T> && sizeof(T) < 8) {
        return finish_between_bounds<spelling>(read_digits<spelling>(text, begins, ends, decimal), out);
    } else if constexpr (is_float<T> && spelling != Spelling::Short) {
        const Digits digits = read_digits<spelling>(text, begins, ends, decimal);
        return finish_in_pairs(digits, read_next_eight(text, begins, digits.length), out);
    } else {
        return finish_exactly<spelling>(read_digits<spelling>(text, begins, ends, decimal), out);
    }
}

// Converts fewer cells than a group has, by filling it up with copies of the first.
template <class T>
MM_VECTOR size_t convert_few(CellKernel kernel, size_t group, Cells cells, char decimal, T* out, uint32_t* left) {
    static constexpr int32_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Words places = Words(load<Integers>(counting) & (load<Integers>(counting) < int32_t(cells.count)));
    alignas(64) uint32_t begins[2 * lanes], ends[2 * lanes];
    store(begins, picked(load<Words>(cells.begins), places)), store(ends, picked(load<Words>(cells.ends), places));
    alignas(64) T values[2 * lanes];
    size_t listed = kernel({cells.text, begins, ends, group}, decimal, values, left);
    while (listed && left[listed - 1] >= cells.count) --listed;
    for (size_t at = 0; at < cells.count; ++at) {
        out[at] = values[at];
        asm("");  // or the compiler calls memcpy, which takes longer
    }
    return listed;
}

template <Spelling spelling, class T, bool minds_digits = false>
MM_VECTOR size_t convert_all(Cells cells, char decimal, void* out, uint32_t* left) {
    constexpr size_t group = group_cells<spelling>;
    constexpr size_t group_bytes = group * most_characters[size_t(spelling)];
    if (cells.count < group) return convert_few(convert_all<spelling, T, minds_digits>, group, cells, decimal, static_cast<T*>(out), left);
    const size_t ahead = cells.ends[cells.count - 1] - cells.begins[0];
    size_t listed = 0;
    for (size_t first = 0; first < cells.count; first += group) {
        const size_t at = std::min(first, cells.count - group);  // the last group may overlap the one before
        // The next cells' text and the place of their numbers come from memory while the processor has work.
        for (size_t line = 0; line < group_bytes; line += 64) __builtin_prefetch(cells.text + cells.begins[at] + ahead + line, 0, 2);
        __builtin_prefetch(static_cast<T*>(out) + at + 512, 1);
        const unsigned wrong = convert_group<spelling, T, minds_digits>(cells.text, cells.begins + at, cells.ends + at, decimal, static_cast<T*>(out) + at);
        if (__builtin_expect(wrong, 0)) listed += write_positions(wrong >> (first - at), first, left + listed);
    }
    return listed;
}

template <Spelling spelling, class T>
constexpr CellKernel kernel_for() {
    if constexpr ((spelling == Spelling::Brief && !std::is_floating_point_v<T>) ||
                  (spelling == Spelling::Long && !is_float<T>)) {
        return nullptr;
    } else {
        return convert_all<spelling, T>;
    }
}

CellKernel choose(ElementType type, Spelling spelling, bool minds_digits) {
    if (minds_digits && type.kind == 'f' && type.size == 4 && spelling >= Spelling::Short) {
        static constexpr CellKernel minding[] = {convert_all<Spelling::Short, float, true>, convert_all<Spelling::Long, float, true>,
                                                 convert_all<Spelling::Any, float, true>};
        return minding[size_t(spelling) - size_t(Spelling::Short)];
    }
    return with_element(type, [&](auto element) {
        using T = decltype(element);
        static constexpr CellKernel kernels[] = {kernel_for<Spelling::Small, T>(), kernel_for<Spelling::Brief, T>(),
                                                 kernel_for<Spelling::Short, T>(), kernel_for<Spelling::Long, T>(),
                                                 kernel_for<Spelling::Any, T>()};
        return kernels[size_t(spelling)];
    });
}

}  // namespace

const CellKernels MM_KERNELS(cell_kernels) = {choose};

}  // namespace mm::text
