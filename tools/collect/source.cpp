#include "collect/source.hpp"

#include <charconv>

#include "base/error.hpp"
#include "collect/cluster.hpp"
#include "collect/stored.hpp"
#include "snapshot/snapshot.hpp"

namespace mqdump {

std::vector<pid_t> pids_among(const TargetOptions& options) {
    if (options.targets.empty())
        return options.batch_job.empty() ? find_only_job() : std::vector<pid_t>();
    std::vector<pid_t> pids;
    for (const std::string& target : options.targets) {
        if (target.empty() || target.find_first_not_of("0123456789") != std::string::npos)
            continue;
        pid_t pid = 0;
        if (std::from_chars(target.data(), target.data() + target.size(), pid).ec != std::errc() || pid == 0)
            throw Error("there is no process {} on this host; run mqdump with no target to find your MPI job", target);
        pids.push_back(pid);
    }
    if (!pids.empty() && pids.size() != options.targets.size())
        throw Error("give either process ids or files, not both; write a file named by a number as ./{}", pids.front());
    return pids;
}

std::unique_ptr<Source> open_source(TargetOptions options, Context& context) {
    std::vector<pid_t> pids = pids_among(options);
    if (const auto job = options.whole_job && !pids.empty() ? job_around(pids.front()) : std::nullopt) {
        pids = {job->top};
        options.batch_job = options.batch_job.empty() ? job->batch_job : options.batch_job;
    }
    if (pids.empty() && !options.targets.empty())
        return std::make_unique<StoredSource>(options, context);
    return std::make_unique<ClusterSource>(std::move(pids), options, context, std::make_shared<Collectors>(options));
}

std::string snapshot_of(std::vector<std::string> encoded_ranks, const Job& job) {
    for (const Rank& rank : job.ranks())
        if (rank.phase == Phase::gone && rank.process.pid == 0)
            encoded_ranks.push_back(encode_rank({.process = rank.process, .world = rank.world, .phase = Phase::gone}));
    return encode_snapshot(encoded_ranks);
}

}  // namespace mqdump
