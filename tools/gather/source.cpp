#include "gather/source.hpp"

#include <charconv>

#include "error.hpp"
#include "gather/cluster.hpp"
#include "gather/stored.hpp"
#include "snapshot.hpp"

namespace mqdump {

std::vector<pid_t> pids_among(const Access& access) {
    if (access.targets.empty())
        return access.slurm_job.empty() ? find_only_job() : std::vector<pid_t>();
    std::vector<pid_t> pids;
    for (const std::string& target : access.targets) {
        if (target.empty() || target.find_first_not_of("0123456789") != std::string::npos)
            continue;
        pid_t pid = 0;
        if (std::from_chars(target.data(), target.data() + target.size(), pid).ec != std::errc() || pid == 0)
            throw Error("there is no process {} on this host; run mqdump with no target to find your MPI job", target);
        pids.push_back(pid);
    }
    if (!pids.empty() && pids.size() != access.targets.size())
        throw Error("give either process ids or files, not both; write a file named by a number as ./{}", pids.front());
    return pids;
}

std::unique_ptr<Source> open_source(const Access& access, Toolkit& toolkit) {
    std::vector<pid_t> pids = pids_among(access);
    if (pids.empty() && !access.targets.empty())
        return std::make_unique<StoredSource>(access, toolkit);
    return std::make_unique<ClusterSource>(std::move(pids), access, toolkit);
}

std::string snapshot_of(std::vector<std::string> frames, const Job& job) {
    for (const Rank& rank : job.ranks())
        if (rank.phase == Phase::gone && rank.process.pid == 0)
            frames.push_back(encode_rank({.process = rank.process, .world = rank.world, .phase = Phase::gone}));
    return encode_snapshot(frames);
}

}  // namespace mqdump
