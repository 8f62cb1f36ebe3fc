// `mqdump` with no subcommand: examines a job and writes the report.

#include <sys/stat.h>
#include <unistd.h>

#include "base/messages.hpp"
#include "cli/examine.hpp"
#include "cli/output.hpp"
#include "collect/discovery.hpp"

namespace mqdump {
namespace {

/// Whether the report, which has the notes, is read in the same place as standard error.
bool shows_notes_already(const Options& options) {
    struct stat out{};
    struct stat errors{};
    if (options.format == "dot" || !is_standard_output(options.output) || fstat(STDOUT_FILENO, &out) != 0 ||
        fstat(STDERR_FILENO, &errors) != 0)
        return false;
    const bool is_paged = options.format == "text" && !S_ISREG(out.st_mode) && isatty(STDERR_FILENO) == 1;
    return is_paged || (out.st_dev == errors.st_dev && out.st_ino == errors.st_ino);
}

void point_to_whole_job(const TargetOptions& options) {
    if (const auto job = job_around(pids_among(options).front()))
        tell("this is only a part of the job; to read all of it, add --whole-job, or run: mqdump {}",
             job->batch_job.empty() ? std::to_string(job->top) : "--job " + printable(shell_quoted(job->batch_job)));
}

}  // namespace

int dump(const Options& options) {
    check_output(options.output, options.target_options);
    Context context(options.target_options);
    const auto source = open_source(options.target_options, context);
    auto [job, evidence] = examine(*source, Seconds(options.confirm));
    const Diagnosis diagnosis(job, std::move(evidence));
    write_output(options.output, render_report(options, job, diagnosis));
    if (!shows_notes_already(options))
        warn_of(render_notes(diagnosis));
    if (const TargetOptions& given = options.target_options;
        source->is_live() && !given.targets.empty() && !given.whole_job && std::ssize(job.ranks()) < job.size())
        point_to_whole_job(given);
    return diagnosis.is_deadlock() ? deadlock_found : no_deadlock;
}

}  // namespace mqdump
