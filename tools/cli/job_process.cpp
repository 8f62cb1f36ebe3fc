#include "cli/job_process.hpp"

#include <cstring>
#include <thread>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/messages.hpp"
#include "cli/commands.hpp"
#include "cli/signals.hpp"
#include "process/kernel/proc.hpp"
#include "process/kernel/process_tree.hpp"

namespace mqdump {
namespace {

/// Between SIGTERM and SIGKILL, launchers get the chance to clean up on other hosts.
constexpr Seconds time_to_end(5);

uint64_t bit_of(int signal) {
    return uint64_t{1} << (signal - 1);
}

/// A file that we open must not take the place of a closed stream. The command still finds the stream closed.
void reserve_standard_streams() {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
}

}  // namespace

// It runs cat, so that pkill and killall do not take it for mqdump.
SignalDetector::SignalDetector() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
        return;
    const File reading(ends[0]);
    input_ = File(ends[1]);
    sigset_t all;
    sigfillset(&all);
    const File nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    if (const pid_t pid = fork(); pid > 0) {
        pid_ = pid;
    } else if (pid == 0) {
        sigprocmask(SIG_SETMASK, &all, nullptr);
        dup2(reading.descriptor(), STDIN_FILENO);
        dup2(nowhere.descriptor(), STDOUT_FILENO);
        dup2(nowhere.descriptor(), STDERR_FILENO);
        execle("/bin/cat", "cat", nullptr, std::array<char*, 1>{}.data());
        _exit(failed);
    }
}

SignalDetector::~SignalDetector() {
    // If it has ended, it may have been collected, and its pid may be another's.
    if (pid_ && waitpid(*pid_, nullptr, WNOHANG) == 0) {
        kill(*pid_, SIGKILL);
        waitpid(*pid_, nullptr, 0);
    }
}

uint64_t SignalDetector::pending_signals() const {
    return pid_ ? proc::bits_in(try_read_file(proc::path(*pid_, "status")).value_or(""), "ShdPnd") : 0;
}

JobProcess::JobProcess(std::vector<std::string> command, const Environment& changes) {
    reserve_standard_streams();
    // Job control stops us along with the job. A fault of our own ends us whatever the mask says.
    sigfillset(&handled_);
    for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU})
        sigdelset(&handled_, signal);
    sigset_t mask;
    sigprocmask(SIG_BLOCK, &handled_, &mask);
    // While SIGCHLD is ignored, the kernel discards the statuses of children.
    const auto on_child = std::signal(SIGCHLD, SIG_DFL);
    // As the ancestor of every rank we may trace them where others may not, and none is orphaned out of our sight.
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    std::vector<char*> arguments(command.size() + 1);
    std::transform(command.begin(), command.end(), arguments.begin(), [](std::string& word) { return word.data(); });
    detector_ = std::make_unique<SignalDetector>();
    if (pid_ = fork(); pid_ < 0)
        throw Error("cannot start a process: {}", std::strerror(errno));
    if (pid_ == 0) {
        std::signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, nullptr);
        for (const auto& [name, value] : changes)
            setenv(name.c_str(), value.c_str(), 1);
        execvp(arguments[0], arguments.data());
        tell("cannot run {}: {}", printable(command[0]), std::strerror(errno));
        _exit(failed);
    }
}

// Other threads wait for their own children. A child that is a rank also reports its ptrace stops here, and those are
// left for the tracer.
std::optional<int> JobProcess::exit_status() {
    for (siginfo_t event{}; waitid(P_ALL, 0, &event, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) == 0 &&
                            event.si_pid != 0 && event.si_code != CLD_TRAPPED;
         event = {})
        if (int status = 0; waitpid(event.si_pid, &status, 0) == pid_)
            status_ = shell_status(status);
    return status_;
}

std::optional<siginfo_t> JobProcess::next_signal(Clock::time_point deadline) const {
    // A closed pipe or a limit that we have run into is no business of the job's.
    const auto is_our_own = [](const siginfo_t& signal) {
        return signal.si_signo == SIGXCPU
                   ? signal.si_code == SI_KERNEL
                   : (signal.si_signo == SIGPIPE || signal.si_signo == SIGXFSZ) && signal.si_pid == getpid();
    };
    for (;;)
        if (const auto signal = wait_for_signal(handled_, deadline); !signal || !is_our_own(*signal))
            return signal;
}

bool JobProcess::has_had(const siginfo_t& signal) {
    const uint64_t bit = bit_of(signal.si_signo);
    // A scheduler signals one process after another.
    const auto deadline = after(Seconds(0.02));
    while (((detected_ | detector_->pending_signals()) & bit) == 0 && Clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    // A detector's pending signals cannot be cleared, so a new one replaces it.
    if (detector_->pending_signals() != 0)
        detected_ |= std::exchange(detector_, std::make_unique<SignalDetector>())->pending_signals();
    if ((detected_ & bit) == 0)
        return false;
    // One bit stands for all the copies that have come so far.
    sigset_t same;
    sigemptyset(&same);
    sigaddset(&same, signal.si_signo);
    while (wait_for_signal(same, Clock::now())) {
    }
    detected_ &= ~bit;
    return getpgid(pid_) == getpgrp();
}

void JobProcess::pass_on(const siginfo_t& signal) const {
    if (signal.si_code == SI_QUEUE)
        sigqueue(pid_, signal.si_signo, signal.si_value);
    else
        kill(pid_, signal.si_signo);
}

void JobProcess::end() {
    detector_.reset();
    for (const int signal : {SIGTERM, SIGKILL}) {
        for (const pid_t pid : ProcessTree().descendants(getpid()))
            kill(pid, signal);
        const auto deadline = after(time_to_end);
        while (exit_status(), !ProcessTree().children(getpid()).empty() && Clock::now() < deadline)
            next_signal(after(Seconds(0.05)));
    }
}

void end_with_descendants(pid_t top) {
    // These lose their parents as those end, and their pids may go to others, so each is known by when it started.
    std::map<pid_t, uint64_t> family;
    const auto add = [&](pid_t pid) {
        if (const auto status = proc::status(pid))
            family.emplace(pid, status->start_ticks);
    };
    const auto has_ended = [](const auto& member) {
        const auto status = proc::status(member.first);
        return !status || status->has_exited() || status->start_ticks != member.second;
    };
    add(top);
    for (const int signal : {SIGTERM, SIGKILL}) {
        const ProcessTree tree;
        for (const auto& [pid, start] : std::map(family))
            std::ranges::for_each(tree.descendants(pid), add);
        for (const auto& [pid, start] : family)
            kill(pid, signal);
        const auto deadline = after(time_to_end);
        while (std::erase_if(family, has_ended), !family.empty() && Clock::now() < deadline)
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
}

}  // namespace mqdump
