#include "process/threads/tracer.hpp"

#include <algorithm>
#include <csignal>

#include <elf.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/kernel/proc.hpp"

namespace mqdump {
namespace {

using Outcome = Tracee::Outcome;

/// A thread needs a processor in order to stop, and one that has just gone into uninterruptible sleep never may.
constexpr Seconds time_to_stop(0.05);
constexpr Seconds longest_hold(0.1);
constexpr const char* tracer_name = "mqdump-tracer";

/// Returns false while the thread has neither stopped nor exited.
bool collect(Tracee& tracee) {
    siginfo_t event{};
    // WNOWAIT leaves a pending signal with the kernel, which delivers it when we let go or die. It also leaves the exit
    // status of a rank for its parent.
    if (waitid(P_PID, static_cast<id_t>(tracee.id), &event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
        return true;
    if (event.si_pid == 0 || event.si_code != CLD_TRAPPED)
        return event.si_pid != 0;
    const bool is_job_control = event.si_status >> 8 == PTRACE_EVENT_STOP && (event.si_status & 0xff) != SIGTRAP;
    tracee.outcome = is_job_control ? Outcome::stopped_already : Outcome::stopped;

    user_regs_struct registers{};
    iovec buffer{&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, tracee.id, NT_PRSTATUS, &buffer) != 0 || buffer.iov_len != sizeof registers)
        return true;
    tracee.registers = processor::from_kernel(registers);
    // It can enter a call in the microseconds between the last check and the stop.
    if (!is_job_control && processor::mark_for_restart(tracee.id, registers))
        ptrace(PTRACE_SETREGSET, tracee.id, NT_PRSTATUS, &buffer);
    return true;
}

/// One that has not stopped in time may be in a call that our signal has cut short all the same. It is waited for, and
/// the rest are let go.
void wait_for_late(std::vector<Tracee> tracees) {
    constexpr Seconds patience(1);
    if (!std::ranges::contains(tracees, Outcome::not_stopped, &Tracee::outcome))
        return;
    const auto let_go = [](Tracee& tracee) {
        if (tracee.outcome == Outcome::not_stopped && !collect(tracee))
            return false;
        // A signal that it has stopped for must be passed on.
        siginfo_t event{};
        if (waitid(P_PID, static_cast<id_t>(tracee.id), &event, WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0 &&
            event.si_pid != 0)
            ptrace(PTRACE_DETACH, tracee.id, nullptr, event.si_status >> 8 == 0 ? event.si_status : 0);
        return true;
    };
    std::erase_if(tracees, [](const Tracee& tracee) { return tracee.outcome < Outcome::not_stopped; });
    for (const auto deadline = after(patience);
         std::erase_if(tracees, let_go), !tracees.empty() && Clock::now() < deadline;)
        std::this_thread::sleep_for(std::chrono::microseconds(100));
}

/// Returns when the first was told to stop. PTRACE_SEIZE sends no signal, so there is no SIGSTOP to leave behind.
std::optional<Clock::time_point> stop(std::span<Tracee> tracees, const std::function<bool(pid_t)>& is_still_safe) {
    std::optional<Clock::time_point> start;
    std::vector<Tracee*> stopping;
    for (Tracee& tracee : tracees) {
        if ((start && Clock::now() > after(time_to_stop, *start)) || !is_still_safe(tracee.id))
            continue;
        if (ptrace(PTRACE_SEIZE, tracee.id, nullptr, nullptr) != 0) {
            tracee.outcome = Outcome::refused;
            continue;
        }
        ptrace(PTRACE_INTERRUPT, tracee.id, nullptr, nullptr);
        start = start.value_or(Clock::now());
        tracee.outcome = Outcome::not_stopped;
        stopping.push_back(&tracee);
    }
    while (std::erase_if(stopping, [](Tracee* tracee) { return collect(*tracee); }),
           !stopping.empty() && Clock::now() < after(time_to_stop, *start))
        std::this_thread::sleep_for(std::chrono::microseconds(10));
    return start;
}

}  // namespace

bool is_passing_tracer(pid_t tracer) {
    const auto name = try_read_file(proc::path(tracer, "comm"));
    return name ? name->starts_with(tracer_name) : kill(tracer, 0) != 0 && errno == ESRCH;
}

// The tracer is a thread that reads no memory, so nothing can block it. When it ends, the kernel lets all its tracees
// go at once, those that never stopped too. If they were detached one by one, the first to run would take the
// tracer's processor and keep the rest waiting.
Tracer::Tracer(std::span<Tracee> tracees, const std::function<bool(pid_t)>& is_still_safe) {
    std::promise<void> stopped;
    std::future<void> have_stopped = stopped.get_future();
    thread_ = std::thread([&, tracees, stopped = std::move(stopped), done = done_.get_future()]() mutable {
        thread_id_ = static_cast<pid_t>(syscall(SYS_gettid));
        prctl(PR_SET_NAME, tracer_name);
        prctl(PR_SET_TIMERSLACK, 1);
        const auto start = stop(tracees, is_still_safe);
        std::vector<Tracee> own(tracees.begin(), tracees.end());
        stopped.set_value();
        if (!start)
            return;
        done.wait_until(after(longest_hold, *start));
        holds_ = false;
        held_ = Clock::now() - *start;
        wait_for_late(std::move(own));
    });
    have_stopped.wait();
}

Seconds Tracer::release() {
    if (thread_.joinable()) {
        done_.set_value();
        thread_.join();
        // A thread can be joined a moment before the kernel has taken its tracees from it.
        const auto deadline = after(longest_hold);
        while (syscall(SYS_tgkill, getpid(), thread_id_, 0) == 0 && Clock::now() < deadline)
            std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
    return held_;
}

}  // namespace mqdump
