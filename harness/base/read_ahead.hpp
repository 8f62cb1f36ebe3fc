// A long list is walked one small read at a time, and its nodes mostly lie side by side.
#pragma once

#include <array>
#include <vector>

#include "base/target.hpp"

namespace mqdump {

/// Passes every question on to a target, but serves a long run of neighbouring reads from a few large ones.
class ReadAhead final : public Target {
public:
    explicit ReadAhead(Target& target) : target_(target) {}

    /// For when the target may have changed.
    void forget();

    bool read(Address address, std::span<std::byte> out) override;
    std::optional<Address> find_symbol(const std::string& name) override { return target_.find_symbol(name); }
    std::optional<int> size_of(const std::string& type) override { return target_.size_of(type); }
    std::optional<int> offset_of(const std::string& type, const std::string& member) override {
        return target_.offset_of(type, member);
    }
    Machine machine() const override { return target_.machine(); }

private:
    struct Window {
        Address start;
        size_t uses = 0;
        std::vector<std::byte> bytes;  ///< once it has been used often enough; empty if they cannot be read
    };

    Target& target_;
    size_t reads_ = 0;
    std::array<Window, 16> windows_;  ///< by address
};

}  // namespace mqdump
