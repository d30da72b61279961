// The codes of a column's categories, which many threads look up while one at a time adds to them.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>

#include "text/vocabulary.hpp"

namespace mm::text {

class Codebook {
public:
    static constexpr int64_t absent = Vocabulary::absent;

    size_t size() const { return size_; }

    void look_up(const TextList& texts, int64_t* codes) const {
        const std::shared_lock reading(lock_);
        known_.for_each(texts.size(), KeysOf{texts}, [&](size_t at, const Vocabulary::Key& key) { codes[at] = known_.find(key); });
    }

    // Gives the next codes to the texts that `look_up` found absent, unless they have been added since.
    void add(const TextList& texts, int64_t* codes) {
        if (std::find(codes, codes + texts.size(), absent) == codes + texts.size()) return;
        const std::unique_lock writing(lock_);
        known_.for_each(texts.size(), KeysOf{texts}, [&](size_t at, const Vocabulary::Key& key) {
            if (codes[at] != absent || (codes[at] = known_.find(key)) != absent) return;
            if (size_ == INT32_MAX) throw std::length_error("a column has at most 2,147,483,647 categories");
            known_.add(key, int32_t(codes[at] = size_));
            size_.store(size_ + 1, std::memory_order_release);
        });
    }

    // The texts from one code on.
    TextList texts_from(size_t start) const {
        const std::shared_lock reading(lock_);
        TextList texts;
        for (size_t at = start; at < size_; ++at) texts.push_back(known_.texts()[at]);
        return texts;
    }

private:
    struct KeysOf {
        const TextList& texts;

        Vocabulary::Key operator()(size_t at) const {
            const bool has_room = size_t(texts.ends[at]) + sizeof Vocabulary::Key::head <= texts.text.size();
            return has_room ? Vocabulary::Key::of_padded(texts[at]) : Vocabulary::Key::of(texts[at]);
        }
    };

    mutable std::shared_mutex lock_;
    Vocabulary known_;
    std::atomic<size_t> size_ = 0;
};

}  // namespace mm::text
