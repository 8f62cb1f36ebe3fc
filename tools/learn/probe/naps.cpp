#include "learn/probe/naps.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <optional>

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace mqdump::probe {
namespace {

// In nanoseconds.
constexpr long nap_length = 50'000;
constexpr long time_between_naps = 200'000;

// A signal handler can be reached only through globals.
std::optional<timer_t> timer;
std::atomic<bool> is_armed;
std::atomic<bool> is_in_call;

// One tick at a time, so that a rank which is outside MPI is left in peace.
void arm() {
    const itimerspec once{{0, 0}, {0, time_between_naps}};
    is_armed = true;
    timer_settime(*timer, 0, &once, nullptr);
}

void on_tick(int /*signal*/) {
    is_armed = false;
    if (!is_in_call)
        return;
    const int error = errno;
    nap();
    arm();
    errno = error;
}

}  // namespace

void nap() {
    const timespec length{0, nap_length};
    nanosleep(&length, nullptr);
}

void allow_naps_in_calls() {
    struct sigaction action{};
    action.sa_handler = on_tick;
    action.sa_flags = SA_RESTART;
    sigevent event{};
    event.sigev_signo = SIGRTMIN + 4;
    event.sigev_notify = SIGEV_THREAD_ID;
    event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
    timer_t made{};
    if (sigaction(event.sigev_signo, &action, nullptr) == 0 && timer_create(CLOCK_MONOTONIC, &event, &made) == 0)
        timer = made;
}

NappingCall::NappingCall() {
    is_in_call = true;
    if (timer && !is_armed)
        arm();
}

NappingCall::~NappingCall() {
    is_in_call = false;
}

}  // namespace mqdump::probe

/// Takes the place of the C library's, and naps until the timer does. After that it lasts about as long as the real
/// one, so that samples of a child still find its callers.
extern "C" [[gnu::visibility("default")]] int sched_yield() noexcept {
    if (!mqdump::probe::timer)
        mqdump::probe::nap();
    else
        for (volatile int turn = 0; turn < 200; turn = turn + 1) {
        }
    return 0;
}
