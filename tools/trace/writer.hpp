// Writes millions of short lines, several times faster than a format string does.
#pragma once

#include <algorithm>
#include <charconv>

#include "base/files.hpp"

namespace mqdump::trace {

/// A number of nanoseconds that is not negative, in a unit of which they are the last `decimals` digits.
template <int decimals>
struct Time {
    int64_t nanoseconds;
};
using InMicroseconds = Time<3>;
using InSeconds = Time<9>;

class Writer {
public:
    explicit Writer(const Sink& sink) : sink_(sink) {}

    void write(const auto&... pieces) { (add(pieces), ...); }
    void flush() { sink_({buffer_.data(), std::exchange(next_, buffer_.data())}); }

private:
    static constexpr size_t capacity = 1 << 18;
    static constexpr size_t longest_number = 32;

    void make_room(size_t size) {
        if (size > static_cast<size_t>(buffer_.data() + capacity - next_)) [[unlikely]]
            flush();
    }

    [[gnu::always_inline]] void add(std::string_view text) {
        make_room(text.size());
        if (text.size() > capacity) [[unlikely]]
            return sink_(text);
        next_ = std::copy_n(text.data(), text.size(), next_);
    }

    void add(int64_t number) {
        make_room(longest_number);
        next_ = std::to_chars(next_, next_ + longest_number, number).ptr;
    }

    template <int decimals>
    void add(Time<decimals> time) {
        constexpr uint64_t unit = decimals == 3 ? 1'000 : 1'000'000'000;
        const auto whole = static_cast<uint64_t>(time.nanoseconds);
        add(static_cast<int64_t>(whole / unit));
        // The leading 1 keeps the zeros, and its place is the point's.
        add(static_cast<int64_t>(unit + whole % unit));
        next_[-decimals - 1] = '.';
    }

    const Sink& sink_;
    std::vector<char> buffer_ = std::vector<char>(capacity);
    char* next_ = buffer_.data();
};

}  // namespace mqdump::trace
