#include "gather/routes.hpp"

#include <set>

#include <unistd.h>

#include "error.hpp"

namespace mqdump {
namespace {

constexpr Seconds slurm_patience(20);

/// These come from a target's command line, and must not turn into options or shell code.
void require_plain(std::string_view what, const std::string& word) {
    if (word.empty() || word.starts_with('-') || shell_quoted(word) != word)
        throw Error("'{}' is not a usable {}", printable(word), what);
}

std::vector<std::string> collector_words(const Access& access, const Launch& launch, bool with_snapshot) {
    std::vector<std::string> words = {
        access.remote_program.empty() ? installation_prefix() / "bin/mqdump" : access.remote_program, "collect"};
    const bool by_port = !launch.control_port.empty();
    require_plain(by_port ? "control port" : "job id", by_port ? launch.control_port : launch.slurm_job);
    words.insert(words.end(), {by_port ? "--control-port" : "--job", by_port ? launch.control_port : launch.slurm_job});
    if (with_snapshot)
        words.emplace_back("--snapshot");
    if (!access.plugin.empty())
        words.insert(words.end(), {"--plugin", fs::absolute(access.plugin)});
    if (!access.launcher.empty())
        words.insert(words.end(), {"--launcher", access.launcher});
    return words;
}

/// The job's own mpiexec, run as the job's owner, and told to reach hosts the way the job did.
Command through_hydra(const Launch& launch, const std::string& host) {
    static const std::set<std::string_view> options = {"-launcher",       "-launcher-exec", "-bootstrap",
                                                       "-bootstrap-exec", "-iface",         "-localhost"};
    const auto owner = proc::owner(launch.hydra);
    if (launch.hydra == 0 || !owner)
        throw Error("there is no mpiexec to go through; name another way with --via");
    Command command{.words = {proc::executable(launch.hydra)}, .environment = own_environment(), .folder = "/"};
    if (owner->uid != geteuid()) {
        command.user = owner;
        command.environment = Environment{{"PATH", "/usr/bin:/bin"}};
    }
    const auto words = proc::command_line(launch.hydra);
    for (size_t i = 1; i + 1 < words.size(); ++i)
        if (options.contains(words[i].starts_with("--") ? words[i].substr(1) : words[i]))
            command.words.insert(command.words.end(), {words[i], words[i + 1]});
    for (const auto& [name, value] : proc::environment(launch.hydra))
        if (name.starts_with("HYDRA_LAUNCHER") || name.starts_with("HYDRA_BOOTSTRAP") || name == "HYDRA_IFACE")
            command.environment->emplace(name, value);
    command.words.insert(command.words.end(), {"-hosts", host, "-n", "1"});
    return command;
}

Command through_slurm(const Launch& launch, const std::string& host) {
    if (launch.slurm_job.empty())
        throw Error("this is not a Slurm job; give its id with --job, or name another way with --via");
    Command command{.words = {"srun", "--overlap", "--jobid", launch.slurm_job, "--nodes", "1", "--ntasks", "1",
                              "--nodelist", host, "--mpi", "none", "--chdir", "/", "--quiet"},
                    .environment = own_environment()};
    // Inside an allocation these would give the collector's step the job's shape.
    std::erase_if(*command.environment,
                  [](const auto& entry) { return entry.first.starts_with("SLURM_") && entry.first != "SLURM_CONF"; });
    return command;
}

}  // namespace

std::string slurm_job_of(const std::vector<pid_t>& pids) {
    for (const pid_t pid : pids) {
        if (proc::executable(pid).filename() != "srun")
            continue;
        if (const Environment environment = proc::environment(pid); environment.contains("SLURM_JOB_ID"))
            return environment.at("SLURM_JOB_ID");
        // An srun that made its own allocation is known to Slurm by its session.
        const std::string session = std::to_string(proc::status(pid).value_or(proc::Status()).session);
        std::vector<std::string> jobs;
        for (const std::string& line :
             split(output_of({{"squeue", "--noheader", "--states", "running", "--Format", "JobID,AllocSID"}},
                             slurm_patience),
                   '\n'))
            if (const auto fields = split(line, ' '); fields.size() == 2 && fields[1] == session)
                jobs.push_back(fields[0]);
        if (jobs.size() != 1)
            throw Error("cannot tell which Slurm job process {} runs; give its id with --job", pid);
        return jobs.front();
    }
    return {};
}

std::vector<std::string> slurm_hosts(const std::string& job) {
    require_plain("job id", job);
    const auto lists = split(
        output_of({{"squeue", "--noheader", "--states", "running", "--jobs", job, "--format", "%N"}}, slurm_patience),
        '\n');
    if (lists.size() != 1)
        throw Error("Slurm job {} is not one running job; 'squeue --me' lists yours", job);
    return split(output_of({{"scontrol", "show", "hostnames", lists.front()}}, slurm_patience), '\n');
}

Command collector_command(const Access& access, const Launch& launch, const std::string& host, bool with_snapshot) {
    require_plain("host name", host);
    const std::vector<std::string> collector = collector_words(access, launch, with_snapshot);
    const std::string via = !access.via.empty() ? access.via : launch.slurm_job.empty() ? "hydra" : "slurm";
    if (via == "hydra" || via == "slurm") {
        Command command = via == "hydra" ? through_hydra(launch, host) : through_slurm(launch, host);
        command.words.insert(command.words.end(), collector.begin(), collector.end());
        // Collectors under Slurm are tasks of the job too, and must not take each other for ranks.
        command.environment->emplace("MQDUMP_COLLECTOR", "1");
        return command;
    }
    // Like ssh, the user's command gets a host and one line for a shell there.
    std::vector<std::string> quoted;
    std::transform(collector.begin(), collector.end(), std::back_inserter(quoted), shell_quoted);
    return {
        {"/bin/sh", "-c", fmt::format("exec {} \"$@\"", via), "sh", host, fmt::format("{}", fmt::join(quoted, " "))}};
}

}  // namespace mqdump
