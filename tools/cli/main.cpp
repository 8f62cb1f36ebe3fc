// The command line.

#include <csignal>

#include <CLI/CLI.hpp>

#include "base/error.hpp"
#include "base/messages.hpp"
#include "cli/commands.hpp"
#include "report/filter_options.hpp"

namespace mqdump {
namespace {

const CLI::Validator seconds(
    [](const std::string& text) {
        constexpr double a_year = 366 * 86400;
        char* end = nullptr;
        const double value = std::strtod(text.c_str(), &end);
        return !text.empty() && *end == '\0' && value >= 0 && value <= a_year
                   ? ""
                   : text + " is not a number of seconds from 0 to a year";
    },
    "");

CLI::Option* add_seconds(CLI::App& app, const char* name, double& value, const char* help) {
    return app.add_option(name, value, help)->check(seconds)->type_name("SECONDS");
}

CLI::Option* add_path(CLI::App& app, const char* name, fs::path& path, const char* help, const char* type = "FILE") {
    return app.add_option_function<std::string>(
                  name, [&path](const std::string& text) { path = text; }, help)
        ->type_name(type);
}

void add_probe_launcher(CLI::App& app, TargetOptions& target_options) {
    app.add_option("--launcher", target_options.probe_launcher,
                   "Start the layout probe with this in place of the MPI's own mpiexec")
        ->type_name("COMMAND")
        ->envname("MQDUMP_LAUNCHER");
}

void add_targets(CLI::App& app, TargetOptions& target_options) {
    app.add_option("TARGET", target_options.targets,
                   "The pid of a launcher or a rank, a core, a snapshot, or a folder of them")
        ->type_name("");
    app.add_flag("--whole-job", target_options.whole_job, "Read all of the job that a given rank belongs to");
    add_path(app, "--sysroot", target_options.sysroot, "Look here first for a core's libraries", "DIR")
        ->check(CLI::ExistingDirectory.description(""));
    add_probe_launcher(app, target_options);
}

void add_cluster_options(CLI::App& app, TargetOptions& target_options) {
    const char* group = "Other hosts";
    app.add_option("--job", target_options.batch_job, "Read this Slurm job, or one step of it")
        ->type_name("ID[.STEP]")
        ->group(group);
    app.add_option("--via", target_options.via, "Reach hosts through hydra, openmpi, slurm, or a command such as ssh")
        ->type_name("WAY")
        ->group(group);
    app.add_option("--hosts", target_options.hosts, "The job's hosts, if its launcher does not show them")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("A,B")
        ->group(group);
    add_seconds(app, "--host-timeout", target_options.host_timeout, "How long to wait for a host (default 30)")
        ->group(group);
    add_path(app, "--remote-mqdump", target_options.remote_program,
             "Where mqdump is on those hosts, if not where it is here", "PATH")
        ->group(group);
}

void add_report_options(CLI::App& app, Options& options) {
    app.add_option("--format", options.format, "text, json, dot or html (default: by the name of FILE, or text)")
        ->check(CLI::IsMember({"text", "json", "dot", "html"}).description(""))
        ->type_name("FORM");
    add_path(app, "-o,--output", options.output, "Write the report to this file");
    add_filter_options(app, options.filter, options.unfolded);
    app.add_flag("--stacks", options.with_stacks, "Add the ranks' stacks, merged");
    add_history_option(app, options.history);
    add_seconds(app, "--confirm", options.confirm,
                "How long to watch before calling it a deadlock (default 1; 0 is one look)");
    add_path(app, "--plugin", options.target_options.plugin, "Read the queues with this MQD plug-in", "PATH");
    add_cluster_options(app, options.target_options);
}

const char* format_by_name(const fs::path& output) {
    std::string extension = output.extension();
    std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
    return extension == ".html" || extension == ".htm" ? "html"
           : extension == ".json"                      ? "json"
           : extension == ".dot" || extension == ".gv" ? "dot"
                                                       : "text";
}

using Action = int (*)(const Options&);

void add_subcommands(CLI::App& app, Options& options, Action& action) {
    const auto add = [&](const char* name, Action chosen, const char* help) -> CLI::App& {
        return *app.add_subcommand(name, help)
                    ->parse_complete_callback([&action, chosen] { action = chosen; })
                    ->footer("");
    };
    TargetOptions& target_options = options.target_options;

    CLI::App& capturing = add("capture", capture, "Save a snapshot to keep, send or replay");
    add_targets(capturing, target_options);
    add_path(capturing, "-o,--output", options.output, "The snapshot to write")->required();
    add_cluster_options(capturing, target_options);

    CLI::App& learning = add("learn", learn, "Learn an MPI library's layout ahead of time");
    add_targets(learning, target_options);
    add_path(learning, "--library", options.library, "Learn this library, with the settings in the environment", "PATH")
        ->excludes("TARGET");
    learning.add_flag("--again", options.again, "Learn it even if it is known");
    add_path(learning, "-o,--output", options.output, "Write a copy of the layout here");
    learning.add_flag("--trust", options.trust, "Run the target's MPI library wherever it comes from");
    learning.add_flag("--if-trusted", options.if_trusted)->group("");
    learning.add_flag("--check-licence", options.check_licence)->group("");

    CLI::App& checking = add("doctor", doctor, "Say what can be seen with this MPI, and how to see more");
    add_targets(checking, target_options);
    add_path(checking, "--library", options.library, "Check this library", "PATH")->excludes("TARGET");
    checking.add_flag("--layout", options.show_layout, "Print the layout in use instead");

    CLI::App& running = add("run", run, "Run a job; report and end it if it deadlocks");
    running.footer("The command follows --, as in: mqdump run -- mpiexec -n 4 ./program")->prefix_command();
    add_seconds(running, "--after", options.after, "How long a deadlock must last (default 60)");
    running.add_option("--end-on", options.end_on, "The weakest verdict that ends the job (default deadlock)")
        ->check(CLI::IsMember({"deadlock", "likely_deadlock"}).description(""))
        ->type_name("VERDICT");
    running.add_option("--exit-code", options.exit_code, "The status after ending a job (default 1)")
        ->check(CLI::Range(0, 255).description(""))
        ->type_name("N");
    add_path(running, "--snapshot", options.snapshot, "Where to save a stalled job (default mqdump-PID.snapshot)");
    running.add_flag("--record", options.record, "Keep each rank's latest calls, for a sharper diagnosis");
    running
        .add_option("--trace", options.traces,
                    "Also write every call to FILE: for Perfetto, or as text if it ends in .txt")
        ->allow_extra_args(false)
        ->type_name("FILE");
    running.add_option("--trace-limit", options.trace_limit, "Trace no more than fits in this many MiB (default 1024)")
        ->check(CLI::Range(1, 1 << 24).description(""))
        ->needs("--trace")
        ->type_name("MIB");
    add_report_options(running, options);
    add_probe_launcher(running, target_options);

    CLI::App& tracing = add("trace", write_trace, "Write the trace of a run that was itself killed");
    add_path(tracing, "PARTS", options.trace_parts, "The folder that it has left", "")->required();
    tracing.add_option("-o,--output", options.traces, "The trace to write")
        ->allow_extra_args(false)
        ->required()
        ->type_name("FILE");

    CLI::App& watching = add("watch", watch, "Show calls and queues over time");
    add_targets(watching, target_options);
    add_seconds(watching, "--for", options.duration,
                "Stop after this long; 0 is one sample (default: on Ctrl-C, or with the job)");
    add_seconds(watching, "--interval", options.interval,
                "Time between samples (default 0.25, or more for a job that is slow to read)");
    add_path(watching, "-o,--output", options.output, "Write a trace for Perfetto");
    watching.add_flag("--all", options.unfolded, "Show every rank");
    add_cluster_options(watching, target_options);

    // These serve mqdump on another host, the gdb bridge and shell completion.
    CLI::App& collecting = *add("collect", collect, "").group("");
    collecting.add_option("--request", options.request)->required();
    collecting.add_option("--host", options.host);
    add_path(collecting, "--plugin", target_options.plugin, "");
    add_probe_launcher(collecting, target_options);
    add_targets(*add("ranks", list_ranks, "").group(""), target_options);
    add("jobs", list_jobs, "").group("");
}

int parse_and_run(std::vector<std::string> words) {
    Options options;
    // What follows `--` belongs to the job, and the parser must not read anything into it.
    if (const auto end = std::ranges::find(words, "--");
        !words.empty() && words.front() == "run" && end != words.end()) {
        options.command.assign(end + 1, words.end());
        words.erase(end, words.end());
    }

    CLI::App app("Shows the message queues of an MPI job and says why it is stuck.", "mqdump");
    app.footer("With no TARGET, reads your one MPI job on this host.\nExit status: 0 no deadlock found, 1 deadlock or "
               "likely deadlock, 2 error.");
    app.set_version_flag("--version", "mqdump " MQDUMP_VERSION);
    app.get_formatter()->column_width(28);
    app.require_subcommand(0, 1);
    add_targets(app, options.target_options);
    add_report_options(app, options);
    Action action = dump;
    add_subcommands(app, options, action);
    try {
        std::reverse(words.begin(), words.end());
        app.parse(words);
    } catch (const CLI::Success& done) {
        return app.exit(done);
    } catch (const CLI::ParseError& error) {
        throw Error("{}; 'mqdump --help' shows the options", printable(error.what()));
    }
    const std::vector<std::string> rest = app.get_subcommand("run")->remaining();
    if (!rest.empty() && (!options.command.empty() || rest.front().starts_with('-')))
        throw Error("'{}' is not an option of mqdump run; 'mqdump run --help' shows them", printable(rest.front()));
    if (options.command.empty())
        options.command = rest;
    if (options.format.empty())
        options.format = format_by_name(options.output);

    // The job under `run` keeps the user's own settings.
    if (action != run) {
        raise_descriptor_limit();
        // A file-size limit then fails the write, which leaves no half-written file.
        std::signal(SIGXFSZ, SIG_IGN);
    }
    return action(options);
}

}  // namespace
}  // namespace mqdump

int main(int argc, char** argv) {
    try {
        return mqdump::parse_and_run({argv + 1, argv + argc});
    } catch (const mqdump::Error& error) {
        mqdump::tell("{}", error.what());
    } catch (const std::bad_alloc&) {
        mqdump::tell("out of memory");
    } catch (const std::exception& error) {
        mqdump::tell("{}", mqdump::printable(error.what()));
    }
    return mqdump::failed;
}
