// A process's environment variables.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/target.hpp"

namespace mqdump {

using Environment = std::map<std::string, std::string>;

Environment parse_environment(const std::vector<std::string>& entries);
/// From memory, given the address of the C library's `environ`.
Environment read_environment(Target& memory, Address variable);

/// Set for collectors and the probe, and for the srun, mpiexec or ssh that leads to them, which would otherwise look
/// like a job.
constexpr const char* helper_variable = "MQDUMP_HELPER";
inline bool is_helper(const Environment& environment) {
    return environment.contains(helper_variable);
}

}  // namespace mqdump
