#include "rows/parquet_footer.hpp"

#include <stdexcept>

namespace mm::rows {
namespace {

// The types of Thrift's compact protocol that Parquet uses.
enum Type : uint8_t { stop, yes, no, i8, i16, i32, i64, f64, binary, list, structure = 12 };

// What a value is to us. The first four are structs of parquet.thrift.
enum class Role { file, row_group, column_chunk, column_metadata, offset, ordinal, page_index, other };

Role role_of(Role parent, uint64_t field) {
    constexpr struct {
        Role parent;
        uint64_t field;
        Role role;
    } known[] = {
        {Role::file, 4, Role::row_group},
        {Role::row_group, 1, Role::column_chunk},
        {Role::row_group, 5, Role::offset},
        {Role::row_group, 7, Role::ordinal},
        {Role::column_chunk, 2, Role::offset},
        {Role::column_chunk, 3, Role::column_metadata},
        {Role::column_chunk, 4, Role::page_index},
        {Role::column_metadata, 9, Role::offset},   // of the first data page
        {Role::column_metadata, 10, Role::offset},  // the index page
        {Role::column_metadata, 11, Role::offset},  // the dictionary
        {Role::column_metadata, 14, Role::offset},  // the Bloom filter
    };
    for (const auto& each : known) {
        if (each.parent == parent && each.field == field) return each.role;
    }
    return Role::other;
}

// A signed number is stored in zigzag form, which for one that is not negative is twice its value.
class Copier {
  public:
    Copier(std::string_view footer, uint64_t distance) : rest_(footer), distance_(distance) {}

    std::string copy_footer() {
        copy_struct(Role::file, 0);
        return std::move(copy_);
    }

  private:
    static constexpr int deepest = 32;

    void copy_struct(Role role, int depth) {
        uint64_t field = 0, last_copied = 0;
        while (const uint8_t header = take(1)[0]) {
            const Type type = Type(header & 15);
            field = header >> 4 ? field + (header >> 4) : take_number() / 2;
            const Role own = role_of(role, field);
            if (own == Role::page_index) throw std::invalid_argument("a page index cannot be moved");
            if (own == Role::ordinal) {
                take_number();
                continue;
            }
            const bool is_near = field > last_copied && field - last_copied < 16;
            copy_ += char((is_near ? (field - last_copied) << 4 : 0) | type);
            if (!is_near) put_number(2 * field);
            last_copied = field;
            if (type != yes && type != no) copy_value(type, own, depth + 1);
        }
        copy_ += char(stop);
    }

    void copy_value(Type type, Role role, int depth) {
        if (depth > deepest) throw std::invalid_argument("the footer is nested too deeply");
        if (type == structure) {
            copy_struct(role, depth);
        } else if (type == list) {
            const uint8_t header = copy(1)[0];
            const uint64_t count = header >> 4 == 15 ? copy_number() : header >> 4;
            for (uint64_t at = 0; at < count; ++at) copy_value(Type(header & 15), role, depth + 1);
        } else if (type == binary) {
            copy(copy_number());
        } else if (type == i16 || type == i32 || type == i64) {
            const uint64_t number = take_number();
            put_number(role == Role::offset && number ? number + 2 * distance_ : number);  // 0 stands for none
        } else if (type == yes || type == no || type == i8 || type == f64) {
            copy(type == f64 ? 8 : 1);
        } else {
            throw std::invalid_argument("the footer has a value of an unknown type");
        }
    }

    std::string_view take(uint64_t size) {
        if (size > rest_.size()) throw std::invalid_argument("the footer is cut off");
        const std::string_view taken = rest_.substr(0, size);
        rest_.remove_prefix(size);
        return taken;
    }

    std::string_view copy(uint64_t size) {
        const std::string_view taken = take(size);
        copy_ += taken;
        return taken;
    }

    // Seven bits a byte, the lowest first.
    uint64_t take_number() {
        uint64_t number = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            const uint8_t byte = take(1)[0];
            number |= uint64_t(byte & 127) << shift;
            if (byte < 128) return number;
        }
        throw std::invalid_argument("the footer has a number that is too long");
    }

    void put_number(uint64_t number) {
        for (; number >= 128; number >>= 7) copy_ += char(number | 128);
        copy_ += char(number);
    }

    uint64_t copy_number() {
        const uint64_t number = take_number();
        put_number(number);
        return number;
    }

    std::string_view rest_;
    uint64_t distance_;
    std::string copy_;
};

}  // namespace

std::string moved_parquet_footer(std::string_view footer, uint64_t distance) {
    return Copier(footer, distance).copy_footer();
}

}  // namespace mm::rows
