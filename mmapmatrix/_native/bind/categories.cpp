#include <nanobind/stl/optional.h>

#include "bind/texts.hpp"
#include "text/codebook.hpp"
#include "text/labels.hpp"
#include "text/natural_order.hpp"

namespace mm::bind {
namespace {

using text::Codebook;
using text::TextList;

// A text as a Python str. Any str comes back as it went in, and bytes that are not UTF-8 come as lone surrogates.
nb::str decoded(std::string_view text) {
    PyObject* string = PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogatepass");
    if (!string) PyErr_Clear(), string = PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape");
    if (!string) throw nb::python_error();
    return nb::steal<nb::str>(string);
}

void make_texts(TextList* self, nb::typed<nb::iterable, nb::str> strings) {
    TextList texts;
    for (const nb::handle string : strings) {
        // An ASCII string is its own UTF-8. Any other would keep the bytes that this way makes for it.
        if (PyUnicode_Check(string.ptr()) && PyUnicode_IS_COMPACT_ASCII(string.ptr())) {
            texts.push_back({static_cast<const char*>(PyUnicode_DATA(string.ptr())), size_t(PyUnicode_GET_LENGTH(string.ptr()))});
            continue;
        }
        const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(string.ptr(), "utf-8", "surrogatepass"));
        if (!bytes.is_valid()) throw nb::python_error();
        texts.push_back({bytes.c_str(), bytes.size()});
    }
    new (self) TextList(std::move(texts));
}

TextList texts_of_arrays(const Bytes& text, const Ends& ends) {
    const text::Strings strings = checked_strings(text, ends);
    TextList texts;
    texts.text.room_for(text.size(), 1), texts.ends.room_for(ends.size(), 1);
    for (size_t at = 0; at < ends.size(); ++at) texts.push_back(strings[at]);
    return texts;
}

TextList natural_keys(const Bytes& text, const Ends& ends, const Bytes& folded_text, const Ends& folded_ends) {
    require(ends.size() == folded_ends.size(), "lengths differ");
    const text::Strings own = checked_strings(text, ends), folded = checked_strings(folded_text, folded_ends);
    TextList keys;
    keys.text.room_for(text.size() + folded_text.size() + 6 * ends.size(), 1), keys.ends.room_for(ends.size(), 1);
    std::string key;
    for (size_t at = 0; at < ends.size(); ++at) {
        key.clear();
        text::append_natural_key(own[at], folded[at], key);
        keys.push_back(key);
    }
    return keys;
}

std::string_view checked_item(const TextList& texts, size_t at) {
    if (at >= texts.size()) throw nb::index_error();
    return texts[at];
}

int64_t* checked_codes(const TextList& texts, const Vector<int64_t>& codes) {
    require(codes.size() == texts.size(), "there must be one code for each text");
    return codes.data();
}

}  // namespace

void bind_categories(nb::module_& module) {
    const nb::call_guard<nb::gil_scoped_release> unlocked;
    nb::class_<TextList>(module, "Texts", "Strings that are no Python objects until they are asked for.")
        .def("__init__", make_texts, "strings"_a)
        .def_static("of_arrays", texts_of_arrays, "text"_a, "ends"_a, unlocked)
        .def("__len__", &TextList::size)
        .def("__getitem__", [](const TextList& texts, size_t at) { return decoded(checked_item(texts, at)); })
        .def("to_list", [](const TextList& texts) {
            nb::typed<nb::list, nb::str> strings;
            for (size_t at = 0; at < texts.size(); ++at) strings.append(decoded(texts[at]));
            return strings;
        })
        .def("bytes_of", [](const TextList& texts, size_t at) {
            const std::string_view text = checked_item(texts, at);
            return nb::bytes(text.data(), text.size());
        })
        .def_prop_ro("text", [](const TextList& texts) { return view_of<uint8_t>(texts.text); })
        .def_prop_ro("ends", [](const TextList& texts) { return view_of<int64_t>(texts.ends); })
        .def("first_not_utf8", text::first_not_utf8, unlocked);

    nb::class_<Codebook>(module, "Codebook", "Texts with the codes 0, 1, ... Any thread may use it.")
        .def(nb::init<>())
        .def("__len__", &Codebook::size)
        .def(
            "look_up",
            [](const Codebook& book, const TextList& texts, const Vector<int64_t>& codes) { book.look_up(texts, checked_codes(texts, codes)); },
            "texts"_a, "codes"_a.noconvert(), unlocked, "Write the code of each text, or -2.")
        .def(
            "add", [](Codebook& book, const TextList& texts, const Vector<int64_t>& codes) { book.add(texts, checked_codes(texts, codes)); },
            "texts"_a, "codes"_a.noconvert(), unlocked, "Replace each -2 by its text's code, which may be a new one.")
        .def("texts_from", &Codebook::texts_from, "start"_a, unlocked);

    module.def("natural_keys", natural_keys, "text"_a, "ends"_a, "folded_text"_a, "folded_ends"_a, unlocked,
               "A key for each text, as text/natural_order.hpp describes.");
}

}  // namespace mm::bind
