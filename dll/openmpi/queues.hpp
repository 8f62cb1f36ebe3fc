// One refresh of Open MPI.
#pragma once

#include "openmpi/windows.hpp"

namespace mqdump::dll::openmpi {

/// The name of the PML, which carries all messages. Empty before one is chosen; none unless the process has Open MPI.
std::optional<std::string> selected_pml(const Target& target);

bool describes_objects(const Layout& layout);

class Queues : public View {
public:
    /// Throws Refusal if MPI is not running, and Damage if nothing at all can be read.
    explicit Queues(const Reader& reader);

private:
    std::deque<std::string> names_;  ///< that operations point to
    Windows windows_;
};

}  // namespace mqdump::dll::openmpi
