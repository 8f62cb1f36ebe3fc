// The steps of a refresh. Each describes the requests that it knows, and does nothing if the layout lacks its part.
#pragma once

#include "mpich/scan.hpp"

namespace mqdump::dll {

/// When a transport's step runs. Those of one stage run in the order of transports.def.
enum class Stage : uint8_t {
    sorting,  ///< sets Request::on_host_path, so that the network's transport leaves those requests alone
    self,
    network,
    host,       ///< after the network, which gives the order of the wildcard receives that are posted on both
    completing  ///< adds to what read_other_messages has kept
};

struct Step {
    Stage stage;
    void (*run)(Scan& scan);
};

// MPICH's own steps.

/// The announcements of partitioned sends for which no receive has been made yet.
void read_handshakes(Scan& scan);
/// The sends and receives that no transport has described, and what the debugger lists add to those that one has.
void read_other_messages(Scan& scan);
void read_persistent(Scan& scan);
void read_partitioned(Scan& scan);
void read_nonblocking_collectives(Scan& scan);

}  // namespace mqdump::dll
