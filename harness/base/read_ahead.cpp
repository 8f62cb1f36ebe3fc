#include "base/read_ahead.hpp"

#include <algorithm>
#include <utility>

namespace mqdump {
namespace {

constexpr size_t window_size = 1 << 17;
/// A usual look reads only what it is asked for.
constexpr size_t plain_reads = 4096;
/// A window costs as much as some twenty small reads.
constexpr size_t uses_that_pay = 6;

}  // namespace

void ReadAhead::forget() {
    reads_ = 0;
    windows_ = {};
}

bool ReadAhead::read(Address address, std::span<std::byte> out) {
    const size_t offset = address.value() % window_size;
    if (++reads_ < plain_reads || out.size() > window_size - offset)
        return target_.read(address, out);
    Window& window = windows_[address.value() / window_size % windows_.size()];
    if (const Address start(address.value() - offset); std::exchange(window.start, start) != start)
        window.uses = 0;
    if (++window.uses == uses_that_pay) {
        window.bytes.resize(window_size);
        if (!target_.read(window.start, window.bytes))
            window.bytes.clear();
    }
    if (window.uses < uses_that_pay || window.bytes.empty())
        return target_.read(address, out);
    std::ranges::copy(std::span(window.bytes).subspan(offset, out.size()), out.begin());
    return true;
}

}  // namespace mqdump
