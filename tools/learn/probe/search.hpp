// Searches for planted values. A search gives an answer only if exactly one place fits.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>

#include "learn/probe/memory.hpp"

namespace mqdump::probe {

/// Whether a search gave no answer because several places fitted.
inline bool met_ambiguity = false;

/// Every place that fits a search, in rising order. Memory is full of copies and leftovers, so being first proves
/// nothing: as a result it is the only candidate, or none.
template <class T>
class Candidates {
public:
    Candidates() = default;
    explicit Candidates(std::vector<T> all) : all_(std::move(all)) {}

    bool empty() const { return all_.empty(); }
    std::optional<T> only() const {
        met_ambiguity |= all_.size() > 1;
        return all_.size() == 1 ? std::optional(all_.front()) : std::nullopt;
    }
    operator std::optional<T>() const { return only(); }

    /// Those that pass a further test, such as one made after the library's state has changed.
    template <class Fits>
    Candidates where(Fits fits) const {
        Candidates kept;
        std::copy_if(all_.begin(), all_.end(), std::back_inserter(kept.all_), fits);
        return kept;
    }

    /// The same, for a test that holds only in the releases that need it.
    template <class Fits>
    Candidates if_several(Fits fits) const {
        return all_.size() > 1 ? where(fits) : *this;
    }

    /// Those whose value, as `read` gives it, rises by `least` to `most` while `action` runs.
    template <class Read, class Action>
    Candidates rising(Read read, int64_t least, int64_t most, Action action) const {
        std::vector<uint64_t> before(all_.size());
        std::transform(all_.begin(), all_.end(), before.begin(), read);
        action();
        Candidates kept;
        for (size_t i = 0; i < all_.size(); ++i)
            if (const auto rise = static_cast<int64_t>(static_cast<uint64_t>(read(all_[i])) - before[i]);
                rise >= least && rise <= most)
                kept.all_.push_back(all_[i]);
        return kept;
    }

    /// The one exception to the rule. The caller must say why the library keeps the value in all of these places.
    std::optional<T> first_of_copies() const { return empty() ? std::nullopt : std::optional(all_.front()); }

private:
    std::vector<T> all_;
};

using Offset = std::optional<int64_t>;
using Offsets = Candidates<int64_t>;

/// The offsets that a search tries: from `from`, up to but not including `to`.
struct Bounds {
    int64_t from = 0;
    int64_t to = std::numeric_limits<int64_t>::max();
};

/// The multiples of `step` that fit.
template <class Fits>
Offsets find_offset(Bounds bounds, int64_t step, Fits fits) {
    std::vector<int64_t> found;
    for (int64_t offset = (bounds.from + step - 1) / step * step; offset < bounds.to; offset += step)
        if (fits(offset))
            found.push_back(offset);
    return Offsets(std::move(found));
}

inline Offsets find_pointer(const Blob& blob, Address value) {
    return find_offset({0, blob.size()}, 8, [&](int64_t offset) { return blob.pointer(offset) == value; });
}

/// The offsets that fit every sample. A sample has its object's bytes in a member called `blob`.
template <class Sample, class Fits>
Offsets common_offset(const std::vector<Sample>& samples, int64_t step, Fits fits, Bounds bounds = {}) {
    if (samples.empty())
        return {};
    return find_offset({bounds.from, std::min(bounds.to, samples.front().blob.size())}, step, [&](int64_t offset) {
        return std::ranges::all_of(samples, [&](const Sample& sample) { return fits(sample, offset); });
    });
}

/// The offsets at which every sample holds the value that `planted` gives for it.
template <class Sample, class Planted>
Offsets find_field(const std::vector<Sample>& samples, int64_t width, Planted planted, Bounds bounds = {}) {
    const uint64_t mask = width == 8 ? ~uint64_t{0} : (uint64_t{1} << 8 * width) - 1;
    const auto fits = [&](const Sample& sample, int64_t offset) {
        return sample.blob.at(offset, width) == (static_cast<uint64_t>(std::invoke(planted, sample)) & mask);
    };
    return common_offset(samples, width, fits, bounds);
}

/// An object, and the value that one of its members must hold.
struct Holder {
    Blob blob;
    Address value;
};

inline Offsets find_pointer(const std::vector<Holder>& holders, Bounds bounds = {}) {
    return find_field(holders, 8, [](const Holder& holder) { return holder.value.value(); }, bounds);
}

template <class Test>
bool all_below(int64_t count, Test test) {
    for (int64_t index = 0; index < count; ++index)
        if (!test(index))
            return false;
    return true;
}

/// A library's global and static variables.
class Statics {
public:
    explicit Statics(std::vector<std::span<std::byte>> ranges) : ranges_(std::move(ranges)) {}

    bool contains(Address address) const {
        return std::ranges::any_of(ranges_, [&](std::span<std::byte> range) {
            return static_cast<uint64_t>(address - address_of(range.data())) < range.size();
        });
    }

    /// The addresses of the integers, other than 0, that fit. `fits` takes a value and its address.
    template <class Fits>
    Candidates<Address> find_int(Fits fits) const {
        return find<int32_t>(fits);
    }

    /// The same for pointers.
    template <class Fits>
    Candidates<Address> find_pointer(Fits fits) const {
        constexpr uint64_t lowest = 1 << 16;
        constexpr uint64_t highest = uint64_t{1} << 52;
        return find<uint64_t>([&](uint64_t value, Address place) {
            return value >= lowest && value < highest && fits(Address(value), place);
        });
    }

private:
    template <class T, class Fits>
    Candidates<Address> find(Fits fits) const {
        std::vector<Address> found;
        for (const std::span<std::byte> range : ranges_)
            for (const T& value : std::span(reinterpret_cast<const T*>(range.data()), range.size() / sizeof(T)))
                if (value != 0 && fits(value, address_of(&value)))
                    found.push_back(address_of(&value));
        return Candidates(std::move(found));
    }

    std::vector<std::span<std::byte>> ranges_;
};

/// The integer at an address that Statics has found.
inline int32_t& int_at(Address variable) {
    return *reinterpret_cast<int32_t*>(variable.value());  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace mqdump::probe
