#include "pause.hpp"

#include <csignal>
#include <future>
#include <set>
#include <thread>

#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.hpp"
#include "kernel_registers.hpp"
#include "proc.hpp"

namespace mqdump {
namespace {

/// A thread in uninterruptible sleep, as on a dead file server, may never stop.
constexpr auto patience = std::chrono::seconds(2);

/// In nanoseconds. Kernels without scheduler statistics count only whole ticks.
uint64_t run_time_of(pid_t thread, const proc::Status& status) {
    const uint64_t exact =
        std::strtoull(try_read_file(proc::path(thread, "schedstat")).value_or("").c_str(), nullptr, 10);
    return exact != 0 ? exact : status.run_ticks * (1'000'000'000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
}

/// PTRACE_SEIZE sends no signal, so there is no SIGSTOP to leave behind.
class Pause {
public:
    explicit Pause(std::span<const pid_t> pids) : pids_(pids), processes_(pids.size()) {}
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

    ~Pause() {
        for (const Tracee& tracee : tracees_)
            if (tracee.stopped)
                ptrace(PTRACE_DETACH, tracee.state.id, nullptr, static_cast<long>(tracee.signal));
    }

    /// Returns when the first thread was told to stop.
    Clock::time_point stop_all() {
        std::optional<Clock::time_point> start;
        // A thread that has not stopped yet may start another, so this goes on until a pass finds none.
        for (size_t done = 0; seize_new_threads(), done < tracees_.size(); done = tracees_.size()) {
            start = start.value_or(Clock::now());
            const std::span fresh = std::span(tracees_).subspan(done);
            for (const Tracee& tracee : fresh)
                ptrace(PTRACE_INTERRUPT, tracee.state.id, nullptr, nullptr);
            for (Tracee& tracee : fresh)
                wait_for(tracee, *start + patience);
            if (Clock::now() > *start + patience)
                break;
        }
        for (const Tracee& tracee : tracees_)
            if (!tracee.exited)
                processes_[tracee.process].threads.push_back(tracee.state);
        for (Paused& process : processes_)
            if (process.outcome == Paused::Outcome::held && process.threads.empty())
                process.outcome = Paused::Outcome::gone;
        return start.value_or(Clock::now());
    }

    std::span<const Paused> processes() const { return processes_; }

private:
    struct Tracee {
        size_t process;
        ThreadState state;
        bool stopped = false;
        bool exited = false;
        int signal = 0;  ///< one that it was about to receive
    };

    void seize_new_threads() {
        for (size_t index = 0; index < pids_.size(); ++index)
            for (const pid_t id : proc::numbered_entries(proc::path(pids_[index], "task")))
                if (processes_[index].outcome == Paused::Outcome::held && seen_.insert(id).second)
                    seize(index, id);
    }

    void seize(size_t index, pid_t id) {
        const auto status = proc::status(id);
        if (!status || status->has_exited())
            return;
        const uint64_t run_time = run_time_of(id, *status);
        if (ptrace(PTRACE_SEIZE, id, nullptr, nullptr) == 0) {
            tracees_.push_back({index, {.id = id, .run_time = run_time, .sleeping = status->state == 'S'}});
            return;
        }
        if (const auto now = proc::status(id); !now || now->has_exited())
            return;
        const bool traced = proc::status_field(id, "TracerPid").value_or(0) != 0;
        processes_[index].was_stopped = status->state == 't';
        processes_[index].outcome = !traced                ? Paused::Outcome::denied
                                    : status->state == 't' ? Paused::Outcome::held_by_another
                                                           : Paused::Outcome::running;
    }

    void wait_for(Tracee& tracee, Clock::time_point deadline) {
        const pid_t id = tracee.state.id;
        siginfo_t event{};
        // WNOWAIT leaves a pending signal with the kernel, which delivers it if we die. It also leaves the exit status
        // of a rank for its parent.
        for (int tries = 0;
             waitid(P_PID, static_cast<id_t>(id), &event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
             event.si_pid == 0;
             ++tries) {
            if (Clock::now() > deadline) {
                processes_[tracee.process].outcome = Paused::Outcome::running;
                return;
            }
            // A leader that exits before its threads is never reported.
            if (tries % 64 == 63 && proc::status(id).value_or(proc::Status{'X'}).has_exited())
                break;
            std::this_thread::sleep_for(std::chrono::microseconds(10));
        }
        tracee.stopped = event.si_pid != 0 && event.si_code == CLD_TRAPPED;
        tracee.exited = !tracee.stopped;
        if (!tracee.stopped)
            return;
        const int signal = event.si_status & 0xff;
        if (event.si_status >> 8 != PTRACE_EVENT_STOP)
            tracee.signal = signal;
        else if (signal != SIGTRAP)
            processes_[tracee.process].was_stopped = true;

        user_regs_struct registers{};
        iovec buffer{&registers, sizeof registers};
        if (ptrace(PTRACE_GETREGSET, id, NT_PRSTATUS, &buffer) == 0 && buffer.iov_len == sizeof registers)
            tracee.state.registers = from_kernel(registers);
    }

    std::span<const pid_t> pids_;
    std::vector<Paused> processes_;
    std::vector<Tracee> tracees_;
    std::set<pid_t> seen_;
};

/// Ctrl-Z would suspend us with the job held, so it waits until the job runs again.
class SuspensionDeferred {
public:
    SuspensionDeferred() {
        sigset_t suspending;
        sigemptyset(&suspending);
        for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU})
            sigaddset(&suspending, signal);
        pthread_sigmask(SIG_BLOCK, &suspending, &before_);
    }
    SuspensionDeferred(const SuspensionDeferred&) = delete;
    SuspensionDeferred& operator=(const SuspensionDeferred&) = delete;
    ~SuspensionDeferred() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

}  // namespace

// The tracer is a thread of its own: when it ends, the kernel also lets go of any tracee that never stopped.
std::chrono::nanoseconds while_paused(std::span<const pid_t> pids,
                                      const std::function<void(std::span<const Paused>)>& work) {
    const SuspensionDeferred deferred;
    return std::async(std::launch::async,
                      [&] {
                          Clock::time_point start;
                          {
                              Pause pause(pids);
                              start = pause.stop_all();
                              work(pause.processes());
                          }
                          return Clock::now() - start;
                      })
        .get();
}

}  // namespace mqdump
