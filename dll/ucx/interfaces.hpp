// Shows whether messages move through a UCX worker. Its tag matching does not count a message that arrives before its
// receive, so every interface below it must have a counter.
#pragma once

#include "mqdump/digest.hpp"
#include "target/reader.hpp"

namespace mqdump::dll::ucx {

struct Interfaces {
    bool are_counted = false;  ///< each of them, in `movement` or by the kernel
    bool use_tcp = false;
};

/// Adds the counters of the worker's interfaces to `movement`, as far as they can be read.
Interfaces read_interfaces(const Reader& reader, Address worker, Digest& movement);

}  // namespace mqdump::dll::ucx
