#include "collect/remote/routes.hpp"

#include <set>

#include "base/installation.hpp"

namespace mqdump {
namespace {

/// These come from a target's command line, and must not turn into options or shell code.
void require_plain(std::string_view what, const std::string& word) {
    if (word.empty() || word.starts_with('-') || shell_quoted(word) != word)
        throw Error("'{}' is not a usable {}", printable(word), what);
}

/// The first request travels here too, since some routes forward no input.
std::vector<std::string> collector_words(const TargetOptions& options, const Request& first) {
    std::vector<std::string> words = {options.remote_program.empty() ? installation_prefix() / "bin/mqdump"
                                                                     : options.remote_program,
                                      "collect", "--request", to_line(first)};
    if (!options.plugin.empty())
        words.insert(words.end(), {"--plugin", fs::absolute(options.plugin)});
    if (!options.probe_launcher.empty())
        words.insert(words.end(), {"--launcher", options.probe_launcher});
    return words;
}

/// Like ssh, the user's command gets a host and one line for a shell there.
Command through_shell(const std::string& remote_shell, const std::string& host, const std::vector<std::string>& words) {
    return {.words = {"/bin/sh", "-c", fmt::format("exec {} \"$@\"", remote_shell), "sh", host, shell_line(words)},
            .environment = own_environment()};
}

Command run_on(const Route& route, const Launch& launch, const AllocationPart& part,
               const std::vector<std::string>& words) {
    if (const BatchSystem* system = route.batch_system) {
        Command command = system->step_command(batch_id_of(launch), part);
        command.words.insert(command.words.end(), {"/bin/sh", "-c", step_script(system->host_variable()), "sh"});
        command.words.append_range(words);
        return command;
    }
    const std::string& host = part.hosts.front();
    require_plain("host name", host);
    if (!route.remote_shell.empty())
        return through_shell(route.remote_shell, host, words);
    if (!launch.mpiexec || launch.mpiexec->manager != route.manager)
        throw Error("there is no mpiexec to go through; name another way with --via");
    return route.manager->remote_command(launch.mpiexec->pid, host, words);
}

}  // namespace

Route route_of(const TargetOptions& options, const Launch& launch) {
    const std::string_view name = !options.via.empty() ? options.via
                                  : launch.batch_job   ? launch.batch_job->system->name()
                                  : launch.mpiexec     ? launch.mpiexec->manager->name()
                                                       : process_managers().front()->name();
    for (const BatchSystem* system : batch_systems())
        if (system->name() == name)
            return {.batch_system = system, .allocation = system->allocation_of(batch_id_of(launch))};
    for (const ProcessManager* manager : process_managers())
        if (manager->name() == name)
            return {.manager = manager};
    return {.remote_shell = options.via};
}

// One allocation can hold several jobs of mpiexec, so its key is the more exact.
JobKey key_of(const Launch& launch) {
    if (launch.mpiexec) {
        std::set<std::string> addresses;
        for (const Daemon& daemon : launch.mpiexec->daemons)
            if (!daemon.address.empty())
                require_plain("control port", *addresses.insert(daemon.address).first);
        if (addresses.empty())
            throw Error("mpiexec has started nothing on other hosts");
        return {launch.mpiexec->manager, fmt::format("{}", fmt::join(addresses, ","))};
    }
    if (!launch.batch_job)
        throw Error("nothing tells this job's ranks from others there; give the pid of mpiexec or srun, or --job");
    require_plain("job id", launch.batch_job->id);
    return {launch.batch_job->system, launch.batch_job->id};
}

Command collector_command(const TargetOptions& options, const Launch& launch, const AllocationPart& part,
                          const Request& first) {
    Command command = run_on(route_of(options, launch), launch, part, collector_words(options, first));
    command.environment->emplace(helper_variable, "1");
    return command;
}

}  // namespace mqdump
