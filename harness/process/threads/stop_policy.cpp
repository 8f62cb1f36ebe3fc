#include "process/threads/stop_policy.hpp"

#include <algorithm>

#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.hpp"
#include "process/kernel/proc.hpp"

namespace mqdump {
namespace {

std::string read_entry(pid_t thread, const char* entry) {
    return try_read_file(fmt::format("/proc/{0}/task/{0}/{1}", thread, entry)).value_or("");
}

/// Kernels without scheduler statistics count only whole ticks.
uint64_t run_time_of(pid_t thread) {
    if (const uint64_t exact = std::strtoull(read_entry(thread, "schedstat").c_str(), nullptr, 10); exact != 0)
        return exact;
    return proc::nanoseconds_in(proc::status(thread).value_or(proc::Status()).run_ticks);
}

/// Whether the kernel resumes this call after a stop, with the same result and deadline; signal(7) lists those that
/// fail. Reads and writes are left out: they may return what they have so far, or fail if their socket has a time
/// limit.
bool restarts_unseen(long call) {
    constexpr std::array calls = {SYS_futex,  SYS_ppoll, SYS_pselect6, SYS_nanosleep,     SYS_clock_nanosleep,
                                  SYS_waitid, SYS_wait4, SYS_flock,    SYS_rt_sigsuspend, SYS_restart_syscall};
    return std::ranges::count(calls, call) + std::ranges::count(processor::own_restarting_calls, call) > 0;
}

bool is_disturbed_by_stop(const Sleep& sleep) {
    return sleep.system_call && !restarts_unseen(sleep.system_call->number);
}

// /proc/PID/syscall says "running", or gives the call's number (-1 for none), its arguments, the stack pointer and the
// program counter.
std::optional<Sleep> sleep_of(pid_t thread) {
    const std::vector<std::string> words = split(read_entry(thread, "syscall"), ' ');
    if (words.size() < 3)
        return std::nullopt;
    SystemCall call{std::strtol(words.front().c_str(), nullptr, 10), {}};
    for (size_t index = 0; index < std::min(call.arguments.size(), words.size() - 3); ++index)
        call.arguments[index] = std::strtoull(words[index + 1].c_str(), nullptr, 16);
    Sleep sleep{call.number >= 0 ? std::optional(call) : std::nullopt,
                {.pc = Address(std::strtoull(words.back().c_str(), nullptr, 16)), .general = {}}};
    sleep.registers.general[processor::stack_pointer] = std::strtoull(words[words.size() - 2].c_str(), nullptr, 16);
    return sleep;
}

}  // namespace

ThreadStatus status_of_thread(pid_t thread) {
    const std::string text = read_entry(thread, "status");
    const char* state = proc::text_in(text, "State");
    if (state == nullptr)
        return {};
    return {.state = *state,
            .tracer = static_cast<pid_t>(proc::field_in(text, "TracerPid").value_or(0)),
            .sleeps = static_cast<uint64_t>(proc::field_in(text, "voluntary_ctxt_switches").value_or(0)),
            .run_time = run_time_of(thread),
            .blocked_signals = proc::bits_in(text, "SigBlk"),
            .sleep = *state == 'R' ? std::nullopt : sleep_of(thread)};
}

bool is_safe_to_stop(pid_t thread) {
    const auto sleep = sleep_of(thread);
    return !sleep || !is_disturbed_by_stop(*sleep);
}

StopPolicy::Answer StopPolicy::decide(const ThreadStatus& status) {
    if (std::exchange(sleeps_, status.sleeps) != status.sleeps || status.state != 'R')
        run_time_at_last_sleep_ = status.run_time;
    if (status.state == 'T')
        return Answer::stop;
    if (status.sleep) {
        is_fragile_ |= is_disturbed_by_stop(*status.sleep) && status.state == 'S';
        return is_fragile_ || status.state != 'S' ? Answer::leave : Answer::stop;
    }
    // A thread that has not run since it woke is still inside its call. One that is known to make calls which a stop
    // disturbs must have run for this many nanoseconds without sleeping.
    constexpr uint64_t long_run = 100'000'000;
    const uint64_t run = status.run_time - run_time_at_last_sleep_;
    return run > (is_fragile_ ? long_run : 0) ? Answer::stop : Answer::undecided;
}

}  // namespace mqdump
