// Small facts from /proc. A process may vanish at any moment, so each has an answer for that.
#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"
#include "base/isolation.hpp"

namespace mqdump::proc {

/// An entry that describes the whole process is taken from its living_thread().
fs::path path(pid_t pid, std::string_view entry);
/// The processes in /proc, a process's threads, or its descriptors.
std::vector<int> numbered_entries(const fs::path& folder);

/// Of the kernel's clock ticks.
uint64_t nanoseconds_in(uint64_t ticks);

struct Status {
    char state = '?';
    pid_t parent = 0;
    uint64_t run_ticks = 0;
    int threads = 0;            ///< of its process, with an exited first one
    uint64_t start_ticks = 0;   ///< since boot
    uint64_t kernel_ticks = 0;  ///< its share of `run_ticks`

    /// A process goes on after its first thread has exited.
    bool has_exited() const { return (state == 'Z' || state == 'X') && threads <= 1; }
};
std::optional<Status> status(pid_t pid);

/// The process's first thread or, if that has exited, another. Its memory and files are reached only through one that
/// lives.
pid_t living_thread(pid_t pid);

/// Where a field's value starts in the text of a `status` file; null if this kernel has none.
const char* text_in(const std::string& status, std::string_view name);
/// A hexadecimal field, such as CapBnd or ShdPnd; 0 if there is none.
uint64_t bits_in(const std::string& status, std::string_view name);
/// A number from the `status` file, such as Tgid or TracerPid.
std::optional<long> field_in(const std::string& status, std::string_view name);
std::optional<long> status_field(pid_t pid, std::string_view name);

std::optional<Owner> owner(pid_t pid);

std::vector<std::string> command_line(pid_t pid);
/// The first word of the command line.
std::string program(pid_t pid);
fs::path executable(pid_t pid);
Environment environment(pid_t pid);

/// The local ports of the established TCP connections in this process's network.
std::vector<int> connected_ports(pid_t pid);

std::string host_name();
/// None on a kernel without Yama.
std::optional<int> yama_scope();

}  // namespace mqdump::proc
