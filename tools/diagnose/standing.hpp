#pragma once

#include "diagnose/waits.hpp"

namespace mqdump {

/// `rank` is null if it was not found.
Standing standing_of(const Rank* rank, Motion motion, bool polls);

/// The call that best says what a rank is doing; null if no thread is in MPI.
const Call* main_call_of(const Rank& rank);

}  // namespace mqdump
