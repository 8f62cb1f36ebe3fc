#include "learn/srun.hpp"

#include <algorithm>

#include "base/subprocess.hpp"

namespace mqdump {
namespace {

/// The values come from a target, and srun takes a node list with a slash for a file.
bool is_name(const std::string& text) {
    return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
    });
}

}  // namespace

std::vector<std::string> srun_beside(Environment environment) {
    const std::string& job = environment["SLURM_JOB_ID"];
    const std::string& node = environment["SLURMD_NODENAME"];
    const fs::path srun = find_program("srun");
    if (srun.empty() || !is_name(job) || !is_name(node))
        return {};
    std::vector<std::string> words = {srun,        "--jobid=" + job, "--nodelist=" + node,
                                      "--nodes=1", "--quiet",        "--job-name=mqdump-probe"};
    // The job's own steps must find all its processors, memory and devices free.
    words.insert(words.end(), {"--overlap", "--overcommit", "--cpu-bind=none", "--mem=0", "--gres=none"});
    // Otherwise the site's default is right.
    if (environment.contains("PMIX_RANK") || environment.contains("PMI_FD"))
        words.emplace_back(environment.contains("PMIX_RANK") ? "--mpi=pmix" : "--mpi=pmi2");
    return words;
}

}  // namespace mqdump
