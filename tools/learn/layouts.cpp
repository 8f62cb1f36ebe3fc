#include "learn/layouts.hpp"

#include <future>

#include "base/error.hpp"
#include "base/installation.hpp"
#include "base/messages.hpp"
#include "layout/layout.hpp"
#include "learn/checks.hpp"
#include "learn/licence.hpp"
#include "learn/verify.hpp"
#include "process/live_process.hpp"

namespace mqdump {
namespace {

/// Nothing here reads more of a library than its headers.
std::string file_name(Process& process, const LibraryFacts& library, const Environment& settings) {
    return layout_name(process, library, settings, process.mpi_module()->binary->elf().build_id());
}

fs::path save(const std::string& name, const std::string& text) {
    const fs::path folder = layout_cache_folder();
    try {
        if (folder.empty())
            throw Error("neither HOME nor XDG_CACHE_HOME is set");
        std::error_code ignored;
        fs::create_directories(folder, ignored);
        write_file(folder / name, text);
        return folder / name;
    } catch (const Error& error) {
        tell("the layout will have to be learned again next time: {}", error.what());
        return {};
    }
}

}  // namespace

Layouts::Entry& Layouts::entry_for(Process& process, const LibraryFacts& library) {
    const auto [entry, is_new] =
        entries_.try_emplace(file_name(process, library, layout_settings(family_of(process), process.environment())));
    if (is_new)
        entry->second.layout = find_layout(library, entry->first);
    return entry->second;
}

const StoredLayout* Layouts::find(Process& process, const LibraryFacts& library) {
    const std::optional<StoredLayout>& layout = entry_for(process, library).layout;
    return layout ? &*layout : nullptr;
}

const StoredLayout& Layouts::obtain(Process& process, const LibraryFacts& library,
                                    const std::function<ProbePlan()>& plan) {
    auto& [layout, failure] = entry_for(process, library);
    if (!failure && !(layout && layout->is_current()))
        try {
            StoredLayout learned = learn(plan(), library);
            if (!learned.file.is_for(library.identity, library.ucx_identity))
                throw Error(
                    "the probe did not get the same MPI and UCX code as the job; if a library was replaced, run "
                    "'mqdump learn --library PATH' on a copy of the old one");
            layout = std::move(learned);
        } catch (const Error& error) {
            failure = error.what();
            const char* kind = layout ? "by an earlier release" : "under other settings";
            if (auto other = layout ? std::nullopt : find_layout(library, std::nullopt)) {
                other->file.numbers.erase(StoredLayout::verified);
                layout = StoredLayout{other->path, other->file};
            }
            if (layout)
                tell("going on with a layout learned {}{}: {}", kind,
                     layout->is_verified() ? "" : ", on which no deadlock can be proved", *failure);
        }
    if (!layout)
        throw Error("{}", *failure);
    return *layout;
}

StoredLayout Layouts::learn(ProbePlan plan, const LibraryFacts& library) {
    plan.uses_ucx = library.ucx_identity != 0;
    return learn(plan);
}

StoredLayout Layouts::learn(const ProbePlan& plan) {
    const std::string shown = printable(plan.mpi_path.native());
    if (const char* refusal = plan.family->files.refusal(plan.mpi_path.filename().native()))
        throw Error("{} {}", shown, refusal);
    refuse_unknown_standard_abi(plan.mpi_path, plan.libraries.back().binary->elf());
    tell("learning the layout of {} (once; it takes a few seconds)", shown);
    try {
        try {
            return learn_widely(plan);
        } catch (const Error&) {
            // A launcher from the PATH need not be this library's.
            if (plan.srun.empty() || !plan.launcher.empty() || !launcher_.empty())
                throw;
        }
        ProbePlan as_step = plan;
        as_step.launcher = plan.srun.front();
        return learn_widely(as_step);
    } catch (const Error& error) {
        throw Error("cannot learn the layout of {}: {}", shown, error.what());
    }
}

StoredLayout Layouts::learn_widely(const ProbePlan& plan) {
    // A library may hang on settings that it does not accept, so this try gets less time.
    constexpr int time_for_a_try = 12;
    if (const auto wider = plan.family->settings.widen(plan.settings))
        try {
            return learn_with(plan, *wider, time_for_a_try);
        } catch (const Error&) {
        }
    return learn_with(plan, plan.settings, ProbeRun::usual_time_limit);
}

StoredLayout Layouts::learn_with(const ProbePlan& plan, const Environment& settings, int time_limit) {
    // A leftover in memory can fit a search by chance, and what that cost would be kept for good. Each run has others.
    constexpr int most_runs = 3;
    std::optional<ProbeRun> learning;
    for (int run = 0; run < most_runs && (!learning || !learning->lines("ambiguous").empty()); ++run)
        learning.emplace(plan, launcher_, "learn", settings, time_limit);
    LayoutFile file = learning->numbers();
    const std::set<std::string> right_below_multiple = calls_read_rightly(file, *learning);
    learning.reset();

    const ProbeRun planted(plan, launcher_, "plant", settings, time_limit);
    verify_layout(file, plugin_, planted);
    check_windows(file, plugin_, planted);
    file.numbers[StoredLayout::verified] = shows_end_of_mpi(Layout(file)) ? 1 : 0;
    file.numbers[StoredLayout::edition] = StoredLayout::latest_edition;

    Binaries binaries;
    LiveProcess probe(planted.pids().front(), binaries);
    const auto identity = [&](const char* key) { return static_cast<uint64_t>(file.find(key).value_or(0)); };
    const std::string name = file_name(
        probe, {.identity = identity("identity.mpi"), .ucx_identity = identity("identity.ucx")}, plan.settings);
    std::string comment = printable(plan.mpi_path.native());
    for (const auto& [setting, value] : plan.settings)
        comment += fmt::format(" {}={}", setting, value);

    // Each of the last three steps leaves a processor idle for much of its time.
    auto right_calls = std::async(std::launch::async, calls_read_rightly, file, std::cref(planted));
    auto windows = std::async(std::launch::async, [&, known = file] {
        // Some transports cannot make a window, and end the job or hang if asked to.
        constexpr int time_for_windows = 10;
        try {
            if (plan.family->coverage.has_windows)
                return learn_windows(known, plugin_, ProbeRun(plan, launcher_, "windows", settings, time_for_windows));
        } catch (const Error&) {
        }
        return LayoutFile();
    });
    try {
        if (can_show_arrivals(Layout(file))) {
            ProbeRun loops(plan, launcher_, "loops", settings, ProbeRun::usual_time_limit);
            check_arrivals(file, plugin_, loops);
        }
    } catch (const Error& error) {
        tell("this library's counters could not be tested ({}), so only perf events can prove a deadlock; 'mqdump "
             "learn --again' tries once more",
             error.what());
    }
    keep_calls(file, right_calls.get(), right_below_multiple);
    file.numbers.merge(windows.get().numbers);
    return {plan.may_keep ? save(name, file.text(comment)) : fs::path(), file};
}

}  // namespace mqdump
