#include "cli/recorder_setup.hpp"

#include <cstring>
#include <ranges>

#include <unistd.h>

#include "base/error.hpp"
#include "base/installation.hpp"
#include "base/messages.hpp"
#include "cli/output.hpp"
#include "trace/render.hpp"

namespace mqdump {
namespace {

/// A call takes up to this many times more in the finished trace than in its part.
constexpr uint64_t growth = 3;

/// Hydra and srun give these variables to every rank, and Open MPI's mpirun only if it is told to. Its usual setting
/// for that cannot be combined with -x.
Environment to_forward(const Environment& variables, const std::vector<std::string>& command) {
    const auto names = std::views::keys(variables);
    Environment own = own_environment();
    constexpr const char* harvested = "PMIX_MCA_pmdl_ompi_include_envars";
    own.try_emplace(harvested, "OMPI_*,OPAL_*");
    Environment settings = {{harvested, fmt::format("{},{}", own[harvested], fmt::join(names, ","))}};
    // Before 5.0. It would hide the -x lines of a file of settings.
    if (std::ranges::none_of(command, [](const std::string& word) { return word.contains("-tune"); }))
        settings["OMPI_MCA_mca_base_env_list_internal"] = fmt::to_string(fmt::join(names, ";"));
    return settings;
}

void check_outputs(const Options& options) {
    for (const std::string& path : options.traces)
        check_output(path, options.target_options);
}

/// Returns the summary.
std::string merge(const Options& options, const fs::path& parts, trace::Trace::Ended ended) {
    const trace::Trace merged(parts, ended);
    for (const fs::path path : options.traces)
        write_output(path, std::bind_front(path.extension() == ".txt" ? trace::render_text : trace::render_timeline,
                                           std::cref(merged)));
    return trace::render_summary(merged, {.unfolded = options.unfolded});
}

}  // namespace

RecorderSetup::RecorderSetup(const Options& options) : options_(options) {
    if (!options.record && options.traces.empty())
        return;
    const fs::path library = installation_prefix() / "lib/mqdump" / record::library_name;
    File::open(library);
    if (library.native().find_first_of(" :") != std::string::npos)
        throw Error("the recorder cannot be preloaded from {}; install mqdump where the path has no space or colon",
                    printable(library.native()));
    const std::string others = own_environment()["LD_PRELOAD"];
    environment_["LD_PRELOAD"] = library.native() + (others.empty() ? "" : ":" + others);
    // AddressSanitizer refuses to start behind any library. The recorder replaces none of the functions that it must.
    environment_["ASAN_OPTIONS"] = "verify_asan_link_order=0:" + own_environment()["ASAN_OPTIONS"];

    check_outputs(options);
    if (!options.traces.empty()) {
        std::string folder = fs::absolute(options.traces.front()).native() + ".parts-XXXXXX";
        if (mkdtemp(folder.data()) == nullptr)
            throw Error("cannot make a folder beside {}: {}", printable(options.traces.front()), std::strerror(errno));
        environment_[trace::folder_variable] = parts_ = folder;
        environment_[trace::limit_variable] = std::to_string((options.trace_limit << 20) / growth);
    }
    environment_.merge(to_forward(environment_, options.command));
}

void RecorderSetup::write_traces() const {
    if (parts_.empty())
        return;
    std::error_code ignored;
    if (fs::remove(parts_, ignored))
        throw Error("there is no trace: no rank has finished MPI_Init with the recorder loaded");
    try {
        File(dup(STDERR_FILENO)).write(merge(options_, parts_, trace::Trace::Ended::just_now));
    } catch (const Error& error) {
        throw Error("{}; the parts are kept for 'mqdump trace {} -o FILE'", error.what(),
                    printable(shell_quoted(parts_.native())));
    }
    fs::remove_all(parts_, ignored);
}

int write_trace(const Options& options) {
    check_outputs(options);
    write_output("", merge(options, options.trace_parts, trace::Trace::Ended::earlier));
    return no_deadlock;
}

}  // namespace mqdump
