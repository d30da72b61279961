#include "text/amounts.hpp"

namespace mm::text {
namespace {

using std::string_view;
using namespace trait;

constexpr size_t longest_amount = 64, longest_unit = 16;
constexpr string_view currency_codes[] = {"USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "SEK", "NOK", "DKK", "PLN",
                                          "BRL", "MXN", "NZD", "HKD", "SGD", "ZAR", "KRW", "CZK", "HUF", "AED", "kr.", "kr",  "Rs.",
                                          "Rs",  "zł",  "Kč"};
constexpr string_view en_dash = "–";

// The length of the currency sign that opens `text`, with the capitals before it, as in US$.
size_t sign_length(string_view text) {
    size_t at = 0;
    while (at < std::min<size_t>(text.size(), 3) && text[at] >= 'A' && text[at] <= 'Z') ++at;
    const string_view sign = text.substr(at, 3);
    auto byte = [&](size_t place) { return place < sign.size() ? uint8_t(sign[place]) : 0; };
    if (byte(0) == '$') return at + 1;
    if (byte(0) == 0xc2 && (byte(1) == 0xa2 || byte(1) == 0xa3 || byte(1) == 0xa5)) return at + 2;  // ¢ £ ¥
    const bool is_in_block = byte(0) == 0xe2 && byte(1) == 0x82 && byte(2) >= 0xa0;  // Unicode's currency symbols
    return is_in_block || sign == "￥" || sign == "฿" ? at + 3 : 0;
}

bool is_currency(string_view unit) {
    return sign_length(unit) == unit.size() || std::count(std::begin(currency_codes), std::end(currency_codes), unit);
}

// Removes a currency before the number. A code needs a space after it, or a mark in its number, as CAD1 is a gene.
string_view remove_currency(string_view& text) {
    size_t length = sign_length(text);
    for (const string_view code : currency_codes) {
        string_view rest = text;
        if (!length && remove_prefix(rest, code) && (remove_spaces(rest) || text.find_first_of(".,") != text.npos)) length = code.size();
    }
    const string_view currency = text.substr(0, length);
    text.remove_prefix(length);
    if (length) remove_spaces(text);
    return currency;
}

// The thousands separator after the first digits: any of the usual ones that is not the decimal mark.
char separator_in(string_view text, const Dialect& dialect) {
    if (dialect.thousands != no_character) return dialect.thousands;
    text.remove_prefix(std::min(text.find_first_not_of("0123456789"), text.size()));
    for (const char separator : {dialect.decimal == ',' ? '.' : ',', ' ', '\''}) {
        if (separator != dialect.decimal && separator_length(text, separator)) return separator;
    }
    return no_character;
}

// Whether the decimal mark is a point wherever this currency stands first. Brazil's R$ goes with a comma.
bool goes_with_points(string_view currency) {
    auto ends_with = [&](string_view sign) { return currency.size() >= sign.size() && currency.substr(currency.size() - sign.size()) == sign; };
    return (ends_with("$") && currency != "R$") || ends_with("£") || ends_with("¥") || ends_with("￥") || ends_with("₹");
}

// Removes a minus, also as a word processor sets it, and says whether there was one.
bool remove_minus(string_view& text) { return remove_sign(text) || remove_prefix(text, en_dash); }

// Removes K, M, B or T where no further letter follows. After a space, m and b are more likely metres and bytes.
// Without a currency, MM may be millimetres, and a word such as million is the column's unit.
Traits remove_scale(string_view& text, Decimal& number, bool has_currency) {
    struct Scale {
        string_view letters;
        int exponent;
        Traits trait;
        bool takes_space, needs_currency = false;
    };
    static constexpr Scale known[] = {{"K", 3, THOUSANDS, true},  {"k", 3, THOUSANDS, true}, {"M", 6, MILLIONS, true},
                                      {"m", 6, MILLIONS, false},  {"B", 9, BILLIONS, true},  {"bn", 9, BILLIONS, true},
                                      {"b", 9, BILLIONS, false},  {"T", 12, TRILLIONS, false},
                                      {"MM", 6, MILLIONS, true, true},      {"million", 6, MILLIONS, true, true},
                                      {"billion", 9, BILLIONS, true, true}, {"trillion", 12, TRILLIONS, true, true}};
    string_view after_space = text;
    const bool has_space = remove_spaces(after_space);
    for (const Scale& scale : known) {
        string_view rest = after_space;
        if ((has_space && !scale.takes_space) || (scale.needs_currency && !has_currency)) continue;
        if (!remove_prefix(rest, scale.letters)) continue;
        string_view currency = rest;
        remove_spaces(currency);
        if (!rest.empty() && rest[0] != ')' && !is_currency(currency)) continue;
        number.exponent += scale.exponent, number.is_integer = number.exponent >= 0;
        text = rest;
        return scale.trait;
    }
    return 0;
}

// Whether this is a unit, and not the rest of a code such as 2A or 5e3f, of an ordinal or of a time of day.
bool is_unit(string_view unit, bool follows_space) {
    auto opens_unit = [](char c) { return is_letter(c) || c == '%' || c & 0x80; };
    auto goes_on = [&](char c) { return opens_unit(c) || c == '/' || (follows_space && (is_digit(c) || c == '.')); };
    if (unit.size() > longest_unit || !opens_unit(unit[0]) || !std::all_of(unit.begin(), unit.end(), goes_on)) return false;
    for (const string_view ending : {"am", "pm", "st", "nd", "rd", "th"}) {
        if (equals_in_any_case(unit, ending)) return false;
    }
    return follows_space || unit.size() > 1 || string_view("%gshldyx").find(unit[0]) != string_view::npos;
}

}  // namespace

std::optional<Amount> read_amount(string_view text, const Dialect& dialect) {
    if (text.size() > longest_amount || text.find_first_of("0123456789-") == text.npos) return std::nullopt;
    Amount amount{{}, AMOUNT, {}};
    // Before the digits stand a bracket, a sign and a currency, in any order.
    bool has_bracket = remove_prefix(text, "("), is_negative = remove_minus(text);
    if (is_negative) remove_spaces(text);
    amount.unit = remove_currency(text);
    if (!amount.unit.empty() && !has_bracket && !is_negative && text == "-") text = "0";  // as accountants write it
    has_bracket = has_bracket || remove_prefix(text, "(");
    is_negative = is_negative || remove_minus(text);
    if (text.empty() || (!is_digit(text[0]) && text[0] != dialect.decimal)) return std::nullopt;

    const char separator = separator_in(text, dialect);
    size_t groups;
    const std::optional<Decimal> number = remove_decimal(text, dialect.decimal, separator, groups);
    if (!number) return std::nullopt;
    amount.number = *number;
    if (groups && dialect.thousands == no_character) {
        const bool has_points = separator == ',' && goes_with_points(amount.unit);
        const bool may_be_mark = (separator == ',' || separator == '.') && groups == 1 && number->is_integer;
        amount.traits |= may_be_mark && !has_points ? GROUPS_IN_DOUBT : GROUPS;
    }
    // In CHF 12.- the dash stands for no cents, and is no minus.
    if (number->mantissa.back() == dialect.decimal && !amount.unit.empty() && !remove_prefix(text, "-")) remove_prefix(text, en_dash);
    amount.traits |= remove_scale(text, amount.number, !amount.unit.empty());

    const bool is_closed = has_bracket && remove_prefix(text, ")");
    if (has_bracket && !is_closed) {
        if (text.empty() || text.back() != ')') return std::nullopt;
        text.remove_suffix(1);
    }
    const bool has_minus_after = !has_bracket && !is_negative && text == "-" && number->mantissa.back() != dialect.decimal;
    if (has_bracket && is_negative) return std::nullopt;
    amount.number.negative = has_bracket || is_negative || has_minus_after;

    if (!amount.unit.empty()) amount.traits |= CURRENCY;
    if (text.empty() || has_minus_after) return amount;
    const bool follows_space = remove_spaces(text);
    if (text.empty() || (!amount.unit.empty() && !(follows_space && text.size() == 3 && is_currency(text)))) return std::nullopt;
    amount.unit = text;  // of $5 CAD, the code says more
    if (is_currency(text)) return amount.traits |= CURRENCY, amount;
    return is_unit(text, follows_space) ? (amount.traits |= UNIT, std::optional(amount)) : std::nullopt;
}

}  // namespace mm::text
