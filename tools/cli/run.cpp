// `mqdump run`: starts a job, passes signals on to it, and ends it if it deadlocks.

#include <unistd.h>

#include "base/error.hpp"
#include "base/messages.hpp"
#include "cli/job_process.hpp"
#include "cli/monitor.hpp"
#include "cli/output.hpp"
#include "cli/recorder_setup.hpp"
#include "cli/signals.hpp"

namespace mqdump {
namespace {

/// How long SIGTERM is kept from the job for one last look. A scheduler allows the job seconds to save its state.
constexpr Seconds time_for_last_look(0.1);

void relay(const siginfo_t& signal, JobProcess& job, Monitor& monitor) {
    if (signal.si_signo == SIGUSR1)
        return monitor.report_soon();
    if (signal.si_signo == SIGTERM)
        monitor.report_now(time_for_last_look);
    if (!job.has_had(signal))
        job.pass_on(signal);
}

}  // namespace

int run(const Options& options) {
    if (options.command.empty())
        throw Error("give the command to run, as in: mqdump run -- mpiexec -n 4 ./program");
    check_output(options.output, options.target_options);
    check_output(options.snapshot, options.target_options);
    Context context(options.target_options);
    const RecorderSetup recorder(options);
    JobProcess job(options.command, recorder.environment());
    raise_descriptor_limit();
    std::atomic<bool> is_deadlocked = false;
    Monitor monitor(options, context, job.pid(), [&] {
        is_deadlocked = true;
        kill(getpid(), SIGCHLD);
    });

    // Only the monitor's thread may take these, since it must put them off while it holds the job.
    const Signals job_control{SIGTSTP, SIGTTIN, SIGTTOU};

    // An exit can hide behind a ptrace stop of another child, so this also looks now and then.
    bool had_ctrl_c = false;
    while (!job.exit_status() && !is_deadlocked)
        if (const auto signal = job.next_signal(after(Seconds(1))); signal && signal->si_signo != SIGCHLD) {
            had_ctrl_c |= signal->si_signo == SIGINT && signal->si_code == SI_KERNEL;
            relay(*signal, job, monitor);
        }

    const std::optional<int> status = job.exit_status();
    if (!status) {
        tell("ending the job, which has been deadlocked for at least {:g} s", options.after);
        job.end();
    }
    if (status.value_or(0) != 0)
        monitor.report_stall();
    const bool has_finished = monitor.finish();
    attempt([&] { recorder.write_traces(); });
    // A shell leaves its loop only if its command has died of the interrupt.
    if (had_ctrl_c && status == 128 + SIGINT) {
        raise(SIGINT);
        const sigset_t interrupt = Signals{SIGINT}.set();
        pthread_sigmask(SIG_UNBLOCK, &interrupt, nullptr);
    }
    // A script's `wait` hides the failure of a job that we have ended.
    const int exit_code = status && !monitor.has_ended_a_job() ? *status : options.exit_code;
    // Probes and collectors end with us.
    if (!has_finished)
        _exit(exit_code);
    return exit_code;
}

}  // namespace mqdump
