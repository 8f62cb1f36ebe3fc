#include "cli/output.hpp"

#include <cstring>

#include <unistd.h>

#include "base/error.hpp"
#include "base/messages.hpp"
#include "snapshot/snapshot.hpp"

namespace mqdump {

bool is_standard_output(const fs::path& path) {
    return path.empty() || path == "-" || path == "/dev/stdout";
}

void warn_of(const std::vector<std::string>& notes) {
    for (const std::string& note : notes)
        tell("{}", note);
}

bool wants_colour(const fs::path& output) {
    const char* no_colour = std::getenv("NO_COLOR");
    const char* terminal = std::getenv("TERM");
    return is_standard_output(output) && isatty(STDOUT_FILENO) == 1 && (no_colour == nullptr || *no_colour == '\0') &&
           (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string render_report(const Options& options, const Job& job, const Diagnosis& diagnosis) {
    Report report{job,
                  diagnosis,
                  options.filter,
                  {.unfolded = options.unfolded,
                   .with_stacks = options.with_stacks,
                   .coloured = options.format == "text" && wants_colour(options.output),
                   .history = options.history}};
    report.filter.bind(job);
    return options.format == "json"   ? render_json(report)
           : options.format == "dot"  ? render_dot(report)
           : options.format == "html" ? render_html(report)
                                      : render_text(report);
}

void write_output(const fs::path& path, const Text& text, mode_t mode) {
    if (!is_standard_output(path))
        return write_file(path, text, mode);
    const File output(dup(STDOUT_FILENO));
    text([&](std::string_view piece) {
        if (!output.write(piece))
            throw Error("cannot write to standard output: {}", std::strerror(errno));
    });
}

void write_output(const fs::path& path, std::string_view text, mode_t mode) {
    write_output(path, [&](const Sink& sink) { sink(text); }, mode);
}

void check_output(const fs::path& path, const TargetOptions& target_options) {
    if (is_standard_output(path))
        return;
    const std::string shown = printable(path.native());
    std::error_code ignored;
    const File old = File::try_open(path);
    const bool is_target = std::ranges::any_of(target_options.targets, [&](const fs::path& target) {
        return fs::equivalent(target, path, ignored) ||
               (old && is_snapshot(old.head(32)) && fs::equivalent(target, fs::absolute(path).parent_path(), ignored));
    });
    if (is_target || (old && old.head(4) == ELFMAG))
        throw Error("{} is {}, and would be lost; choose another name for the output", shown,
                    is_target ? "one of the targets" : "a core or a program");
    if (fs::is_directory(path, ignored))
        throw Error("cannot write {}: it is a folder", shown);
    if (!fs::exists(path, ignored) && ::access(fs::absolute(path).parent_path().c_str(), W_OK) != 0)
        throw Error("cannot write {}: {}", shown, std::strerror(errno));
}

}  // namespace mqdump
