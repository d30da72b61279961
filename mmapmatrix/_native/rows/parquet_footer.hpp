// The footer of a Parquet file, whose row groups are to become part of another file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mm::rows {

// `footer` is a FileMetaData in Thrift's compact protocol. Gives the same with each offset `distance` bytes further
// on, and without the ordinals of the row groups, which only an encrypted file needs. Throws if it is cut off, or
// has a page index, whose own offsets lie outside the footer.
std::string moved_parquet_footer(std::string_view footer, uint64_t distance);

}  // namespace mm::rows
