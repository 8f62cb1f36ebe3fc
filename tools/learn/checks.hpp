// The checks of a learned layout that a verdict rests on, beyond those of its queues.
#pragma once

#include <set>

#include "host/plugin.hpp"
#include "layout/layout.hpp"
#include "learn/probe_run.hpp"

namespace mqdump {

/// The names of the calls whose arguments are recovered rightly wherever the probe has parked them.
std::set<std::string> calls_read_rightly(const LayoutFile& file, const ProbeRun& run);
/// Drops the entries of every other call. A compiler may have made another copy of a call's loop for
/// MPI_THREAD_MULTIPLE, so one that is right only below that level is kept for the lower levels.
void keep_calls(LayoutFile& file, std::set<std::string> right, const std::set<std::string>& right_below_multiple);

/// Whether it can tell that a rank has left MPI for good. After MPI_Finalize, a session may still communicate.
bool shows_end_of_mpi(const Layout& layout);

/// Whether the layout has the counters for any claim.
bool can_show_arrivals(const Layout& layout);
/// Grants a transport its claim if its counters move at every turn of the probe's loops, and stand still while it only
/// polls. Throws Error.
void check_arrivals(LayoutFile& file, const Plugin& plugin, ProbeRun& loops);

/// Drops Open MPI's windows unless it reads those of this run rightly.
void check_windows(LayoutFile& file, const Plugin& plugin, const ProbeRun& planted);
/// What this run has learned of windows; nothing unless it reads the run's own rightly. Throws Error.
LayoutFile learn_windows(const LayoutFile& known, const Plugin& plugin, const ProbeRun& windows);

}  // namespace mqdump
