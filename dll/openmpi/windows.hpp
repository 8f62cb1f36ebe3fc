// Every ompi_win_t of a process, with its open epochs.
#pragma once

#include "openmpi/scan.hpp"

namespace mqdump::dll::openmpi {

class Windows {
public:
    /// Throws Damage.
    void read(Scan& scan);

    bool exist() const { return exist_; }
    /// Empty if any cannot be read, since a call on that one would be taken for a call on another.
    std::span<const mqdump_window> all() const { return windows_; }

private:
    std::optional<mqdump_window> describe(Scan& scan, Address window);

    bool exist_ = false;
    std::vector<mqdump_window> windows_;
    std::vector<std::shared_ptr<const Group>> groups_;  ///< that those point to
};

}  // namespace mqdump::dll::openmpi
