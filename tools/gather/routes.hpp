// Ways to run a collector on another host, all of them things that the cluster already has.
#pragma once

#include "gather/discovery.hpp"
#include "gather/source.hpp"

namespace mqdump {

/// The Slurm step or job that one of these processes is the srun of; empty if none is. Throws Error.
std::string slurm_job_of(const std::vector<pid_t>& pids);
/// Throws Error.
std::vector<std::string> slurm_hosts(const std::string& job);

/// "hydra", "slurm", or the user's command.
std::string route_of(const Access& access, const Launch& launch);
/// The command that runs a collector on `host`. Throws Error.
Command collector_command(const Access& access, const Launch& launch, const std::string& host, bool with_snapshot);

}  // namespace mqdump
