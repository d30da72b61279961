#include "text/survey.hpp"

#include <algorithm>

#include "text/cell.hpp"
#include "text/fields.hpp"

namespace mm::text {

Survey survey(std::string_view text, const Dialect& dialect, size_t most_records, size_t most_fields) {
    Survey result;
    Records records(text, dialect, std::min(most_fields, text.size()));
    const Fields& fields = records.fields;
    while (!records.at_end() && result.records.size() < most_records) {
        records.split_next();
        result.records.push_back({uint32_t(records.start), uint32_t(records.position), uint32_t(records.line),
                                  uint32_t(result.cells.size()), uint32_t(fields.count), records.may_be_comment,
                                  records.has_stray_quote});
        for (size_t at = 0; at < fields.slot(fields.count); ++at) {
            const Look look = look_of(records.field(at), dialect);
            result.cells.push_back({fields.begins[at], fields.ends[at], uint16_t(look), records.is_quoted(at)});
        }
    }
    return result;
}

}  // namespace mm::text
