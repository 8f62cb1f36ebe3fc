#pragma once

#include <map>

#include "rank.hpp"
#include "target.hpp"

namespace mqdump {

using Environment = std::map<std::string, std::string>;

Environment parse_environment(const std::vector<std::string>& entries);
/// From memory, given the address of the C library's `environ`.
Environment read_environment(Target& memory, Address variable);

/// Fills in what the launcher tells a rank through its environment.
void read_launcher_variables(const Environment& environment, Identity& identity);

/// The variables that can change how MPICH keeps its queues. None of them can make it load code.
Environment settings_that_matter(const Environment& environment);

/// The name under which the layout learned for a library, with these settings, is stored.
std::string layout_name(Target& process, uint64_t identity, uint64_t ucx_identity, const Environment& settings,
                        std::string_view build_id);

}  // namespace mqdump
