// Running other programs.
#pragma once

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "base/files.hpp"
#include "base/isolation.hpp"
#include "base/text.hpp"

namespace mqdump {

struct Command {
    std::vector<std::string> words;
    std::optional<Environment> environment{};  ///< ours, unless set
    std::optional<Owner> user{};
    std::vector<int> inherited{};  ///< descriptors that stay open in it
    std::string folder{};
    bool isolated = false;          ///< see isolate_self; needs `user`
    bool keeps_input_open = false;  ///< for Child::send; otherwise its input is empty
};

/// A helper program in a session of its own, whose output we read. It does not outlive this object, or the
/// thread that started it.
class Child {
public:
    /// Throws Error if it cannot be started.
    explicit Child(const Command& command);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child();

    pid_t pid() const { return pid_; }
    /// Whether the pid is still its own, which ends when anyone in this process waits for it.
    bool exists() const;
    /// Never blocks or raises SIGPIPE: what the program does not take is lost.
    void send(std::string_view text) const;
    void close_input() { input_socket_ = File(); }
    /// Whether more may come on that stream.
    bool has_output() const { return static_cast<bool>(output_pipe_); }
    bool has_errors() const { return static_cast<bool>(error_pipe_); }

    /// Waits until any of them has written or closed a stream, and reads that. Returns false if none did.
    static bool read_any(std::span<Child* const> children, Clock::time_point deadline);
    /// Adds to output and errors. Returns false at the end of its output, or at the deadline.
    bool read_more(Clock::time_point deadline);
    /// Reads everything. Returns its exit status, as a shell would give it; none if it is still running.
    std::optional<int> finish(Clock::time_point deadline);

    std::string output;
    std::string errors;

private:
    pid_t pid_;
    bool is_reaped_ = false;
    File input_socket_;
    File output_pipe_;
    File error_pipe_;
};

/// The output of a command that must succeed within `limit`. Throws Error.
std::string output_of(const Command& command, Seconds limit);

/// Each collector and each open library takes descriptors. Programs started afterwards inherit the limit.
void raise_descriptor_limit();
/// From a wait status.
int shell_status(int status);
Environment own_environment();
/// Empty if it is not on our PATH.
fs::path find_program(std::string_view name);

}  // namespace mqdump
