#include "process/threads/sleeps.hpp"

#include <thread>

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "process/kernel/proc.hpp"
#include "records/call_kind.hpp"

namespace mqdump {
namespace {

using Kind = Circumstance::Kind;

fs::path descriptor_path(pid_t pid, uint64_t descriptor) {
    return proc::path(pid, "fd") / std::to_string(static_cast<int>(descriptor));
}

/// A path, or such as "pipe:[1234]". Reading the link does not touch the file, whose server may be what hangs.
std::string target_of(pid_t pid, uint64_t descriptor) {
    std::error_code ignored;
    return fs::read_symlink(descriptor_path(pid, descriptor), ignored);
}

Circumstance on_descriptor(pid_t pid, uint64_t descriptor) {
    const std::string name = target_of(pid, descriptor);
    if (name.starts_with('/'))
        return {Kind::file, name};
    return {name.starts_with("pipe:") ? Kind::pipe : name.starts_with("socket:") ? Kind::socket : Kind::asleep};
}

// /proc/locks has "1: FLOCK ADVISORY WRITE pid ..." for a lock, and then "1: -> FLOCK ADVISORY WRITE pid ..." for each
// process that waits for it.
Circumstance on_file_lock(pid_t pid, pid_t thread, uint64_t descriptor) {
    // A stop takes the thread off that list, until it has run and restarted its call.
    const auto deadline = after(Seconds(0.1));
    while (proc::status(thread).value_or(proc::Status()).state == 'R' && Clock::now() < deadline)
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    Circumstance lock{Kind::file_lock, target_of(pid, descriptor)};
    long holder = 0;
    for (const std::string& line : split(try_read_file("/proc/locks").value_or(""), '\n')) {
        const std::vector<std::string> words = split(line, ' ');
        if (words.size() > 5 && words[1] != "->")
            holder = std::strtol(words[4].c_str(), nullptr, 10);
        else if (words.size() > 5 && words[5] == std::to_string(pid))
            lock.number = static_cast<int32_t>(std::max(holder, 0L));
    }
    return lock;
}

/// `chosen` is not positive if any child will do.
Circumstance on_child(pid_t pid, pid_t thread, pid_t chosen) {
    const auto children = split(try_read_file(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or(""), ' ');
    const pid_t child =
        children.size() == 1 ? static_cast<pid_t>(std::strtol(children.front().c_str(), nullptr, 10)) : chosen;
    // In a container, the number that it gave means another process to us.
    if (child <= 0 || proc::status(child).value_or(proc::Status()).parent != pid)
        return {Kind::child_process};
    return {Kind::child_process, proc::program(child), child};
}

// The futex of a pthread_mutex_t is its first member, and the C library notes the owner beside it.
Circumstance on_futex(LiveProcess& process, const Rank& rank, const Thread& thread, Address futex) {
    const auto innermost = std::span(thread.frames).first(std::min<size_t>(thread.frames.size(), 3));
    if (std::ranges::none_of(innermost,
                             [](const Frame& frame) { return frame.function.ends_with("pthread_mutex_lock"); }))
        return {Kind::asleep};
    const auto owner = process.read_value<int32_t>(futex + offsetof(pthread_mutex_t, __data.__owner));
    const auto holder = std::ranges::find(rank.threads, owner, &Thread::id);
    if (holder == rank.threads.end())
        return {Kind::mutex};
    if (holder->id == thread.id)
        return {Kind::own_mutex};
    Circumstance mutex{Kind::mutex, holder->call ? holder->call->name : "", holder->id};
    const std::span<const Frame> frames = holder->frames_outside_mpi();
    if (const auto own = own_frame(frames); own != frames.end())
        mutex.frames = {*own};
    return mutex;
}

Circumstance on_system_call(LiveProcess& process, const Rank& rank, const Thread& thread, const SystemCall& call) {
    const pid_t pid = process.pid();
    const auto [first, second] = std::pair(call.arguments[0], call.arguments[1]);
    switch (call.number) {
    case SYS_read:
    case SYS_readv:
        return static_cast<int>(first) == 0 ? Circumstance{Kind::standard_input} : on_descriptor(pid, first);
    case SYS_write:
    case SYS_writev:
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
        return on_descriptor(pid, first);
    case SYS_openat:
        return {Kind::file, process.read_text(Address(second), 4096)};
    case SYS_flock:
        return on_file_lock(pid, thread.id, first);
    case SYS_fcntl:
        return second == F_SETLKW || second == F_OFD_SETLKW ? on_file_lock(pid, thread.id, first)
                                                            : Circumstance{Kind::asleep};
    case SYS_wait4:
        return on_child(pid, thread.id, static_cast<pid_t>(first));
    case SYS_waitid:
        return on_child(pid, thread.id, static_cast<pid_t>(second));
    case SYS_futex:
        return on_futex(process, rank, thread, Address(first));
    default:
        return {Kind::asleep};
    }
}

/// By name, since a call that a stop has restarted no longer shows its number. The thread may be waking just now.
bool is_napping(const Thread& thread) {
    constexpr std::array names = {"nanosleep", "select", "poll", "epoll_wait", "epoll_pwait", "sched_yield"};
    return !thread.frames.empty() && !thread.frames.front().is_users &&
           std::ranges::any_of(names, [&](const char* name) { return thread.frames.front().function.ends_with(name); });
}

}  // namespace

void note_sleeps(LiveProcess& process, std::span<const ThreadState> states, Rank& rank) {
    for (const ThreadState& state : states)
        if (const auto thread = std::ranges::find(rank.threads, state.id, &Thread::id);
            thread != rank.threads.end() && thread->runs_the_program() && !thread->has(Kind::openmp_team) &&
            (state.system_call || state.runnable)) {
            thread->circumstances.insert(thread->circumstances.begin(),
                                         state.system_call ? on_system_call(process, rank, *thread, *state.system_call)
                                                           : Circumstance{Kind::on_processor});
            thread->naps = is_napping(*thread);
        }
    for (Thread& thread : rank.threads)
        if (is_in(thread, CallKind::poll) && thread.frames.front().function.ends_with("sched_yield"))
            thread.kernel_time = proc::nanoseconds_in(proc::status(thread.id).value_or(proc::Status()).kernel_ticks);
}

}  // namespace mqdump
