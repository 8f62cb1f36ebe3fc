#include "process/kernel/proc.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <dirent.h>
#include <fmt/format.h>
#include <unistd.h>

#include "base/text.hpp"

namespace mqdump::proc {

uint64_t nanoseconds_in(uint64_t ticks) {
    return ticks * (1'000'000'000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
}

fs::path path(pid_t pid, std::string_view entry) {
    const bool is_of_the_task = entry == "task" || entry == "status";
    return fmt::format("/proc/{}/{}", is_of_the_task ? pid : living_thread(pid), entry);
}

pid_t living_thread(pid_t pid) {
    // The link is missing for a thread that has let go of its memory, and is cheaper than the thread's state.
    const auto lives = [](pid_t thread) {
        char first = 0;
        return readlink(fmt::format("/proc/{}/exe", thread).c_str(), &first, 1) >= 0 || errno != ENOENT;
    };
    if (!lives(pid))
        for (const pid_t thread : numbered_entries(path(pid, "task")))
            if (thread != pid && lives(thread))
                return thread;
    return pid;
}

std::vector<int> numbered_entries(const fs::path& folder) {
    std::vector<int> numbers;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
    while (const dirent* entry = listing ? readdir(listing.get()) : nullptr)
        if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
            numbers.push_back(static_cast<int>(std::strtol(entry->d_name, nullptr, 10)));
    return numbers;
}

std::optional<Status> status(pid_t pid) {
    const std::string text = try_read_file(fmt::format("/proc/{0}/task/{0}/stat", pid)).value_or("");
    // The program's name comes first, in parentheses, and may hold anything.
    const size_t name_end = text.rfind(')');
    const auto fields = name_end == std::string::npos ? std::vector<std::string>()
                                                      : split(std::string_view(text).substr(name_end + 1), ' ');
    if (fields.size() < 20)
        return std::nullopt;
    return Status{fields[0][0],          std::stoi(fields[1]),    std::stoull(fields[11]) + std::stoull(fields[12]),
                  std::stoi(fields[17]), std::stoull(fields[19]), std::stoull(fields[12])};
}

const char* text_in(const std::string& status, std::string_view name) {
    const size_t line = status.find(fmt::format("\n{}:\t", name));
    return line == std::string::npos ? nullptr : &status[line + name.size() + 3];
}

uint64_t bits_in(const std::string& status, std::string_view name) {
    const char* text = text_in(status, name);
    return text == nullptr ? 0 : std::strtoull(text, nullptr, 16);
}

std::optional<long> field_in(const std::string& status, std::string_view name) {
    const char* text = text_in(status, name);
    return text == nullptr ? std::nullopt : std::optional(std::strtol(text, nullptr, 10));
}

std::optional<long> status_field(pid_t pid, std::string_view name) {
    return field_in(try_read_file(path(pid, "status")).value_or(""), name);
}

std::optional<Owner> owner(pid_t pid) {
    const auto uid = status_field(pid, "Uid");
    const auto gid = status_field(pid, "Gid");
    return uid && gid ? std::optional(Owner{static_cast<uid_t>(*uid), static_cast<gid_t>(*gid)}) : std::nullopt;
}

std::vector<std::string> command_line(pid_t pid) {
    return split(try_read_file(path(pid, "cmdline")).value_or(""), '\0');
}

std::string program(pid_t pid) {
    const auto words = command_line(pid);
    return words.empty() ? "" : words.front();
}

fs::path executable(pid_t pid) {
    std::error_code ignored;
    return fs::read_symlink(path(pid, "exe"), ignored);
}

Environment environment(pid_t pid) {
    return parse_environment(split(try_read_file(path(pid, "environ")).value_or(""), '\0'));
}

// Lines such as "0: 0100007F:A3C1 0100007F:D2F4 01 ...", where 01 means established.
std::vector<int> connected_ports(pid_t pid) {
    std::vector<int> ports;
    for (const char* table : {"net/tcp", "net/tcp6"})
        for (const std::string& line : split(try_read_file(path(pid, table)).value_or(""), '\n'))
            if (const auto fields = split(line, ' '); fields.size() > 3 && fields[3] == "01")
                ports.push_back(std::stoi(fields[1].substr(fields[1].find(':') + 1), nullptr, 16));
    return ports;
}

std::string host_name() {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

std::optional<int> yama_scope() {
    const auto text = try_read_file("/proc/sys/kernel/yama/ptrace_scope");
    return text ? std::optional(static_cast<int>(std::strtol(text->c_str(), nullptr, 10))) : std::nullopt;
}

}  // namespace mqdump::proc
