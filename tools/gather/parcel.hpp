// What a collector sends back. Only the same release reads it, so unlike a snapshot its form is free to change.
#pragma once

#include "gather/source.hpp"

namespace mqdump {

/// Short lines of plain text, which pass unharmed through ssh, srun, pdsh and mpiexec.
std::string pack(const Look& look);

/// Skips whatever else the remote shell printed. Throws Error.
Look unpack(std::string_view output);

}  // namespace mqdump
