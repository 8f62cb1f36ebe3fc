// Where the commands' output goes, and in which format.
#pragma once

#include "cli/commands.hpp"

namespace mqdump {

/// As the options ask. Throws Error if a filter names what the job does not have.
std::string render_report(const Options& options, const Job& job, const Diagnosis& diagnosis);

/// No name, or "-".
bool is_standard_output(const fs::path& path);
/// To a file, or to standard output. Throws Error.
void write_output(const fs::path& path, const Text& text, mode_t mode = 0666);
void write_output(const fs::path& path, std::string_view text, mode_t mode = 0666);
/// Throws Error if writing there would destroy one of the targets or another core, or cannot work.
void check_output(const fs::path& path, const TargetOptions& target_options);
bool wants_colour(const fs::path& output);

/// On standard error.
void warn_of(const std::vector<std::string>& notes);

}  // namespace mqdump
