// Starting the probe as a step of a Slurm job, for an MPI library that has no launcher of its own.
#pragma once

#include <vector>

#include "base/environment.hpp"

namespace mqdump {

/// The srun command for a step on the node, and in the job, of a process with this environment. Empty if it is in no
/// Slurm job, or if there is no srun on our PATH.
std::vector<std::string> srun_beside(Environment environment);

}  // namespace mqdump
