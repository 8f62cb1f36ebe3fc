#include "collect/local.hpp"

#include <random>
#include <thread>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "process/kernel/sockets.hpp"
#include "process/threads/sleeps.hpp"

namespace mqdump {
namespace {

bool has_exited(pid_t pid) {
    return proc::status(pid).value_or(proc::Status{'X'}).has_exited();
}

}  // namespace

LocalRanks::Reader LocalRanks::prepare(pid_t pid, Depth depth) {
    Reader reader{.keeps_reads = keeps_reads(depth)};
    Identity identity{.host = proc::host_name(), .pid = pid};
    try {
        reader.process = std::make_unique<LiveProcess>(pid, context_.binaries);
        LiveProcess& process = *reader.process;
        identity = process.identity();
        process.require_access();
        identity.has_no_mpi = process.mpi_module() == nullptr;
        if (identity.has_no_mpi)
            reader.inspector = std::make_unique<Inspector>(
                context_, process,
                bare_rank(identity, Phase::before_init,
                          "it has not loaded an MPI library; try again once it has called MPI_Init"));
        else
            reader.inspector = std::make_unique<Inspector>(
                context_, process, [&process] { return ProbePlan::for_live(process); }, depth);
    } catch (const Error& error) {
        reader.bare = bare_rank(identity, has_exited(pid) ? Phase::gone : Phase::unread, error.what());
    }
    return reader;
}

Rank LocalRanks::finish(Reader& reader, const Paused& paused) {
    LiveProcess& process = *reader.process;
    using enum Paused::Outcome;
    if (paused.outcome == denied)
        return bare_rank(process.identity(), Phase::unread, explain_denial(process.pid()));
    Rank rank = paused.outcome == gone ? Rank() : reader.inspector->finish(paused.threads);
    if (paused.outcome == gone ||
        ((!rank.problem.empty() || rank.phase != Phase::running) && has_exited(process.pid())))
        return bare_rank(process.identity(), Phase::gone, "it has exited");

    rank.process.stopped = paused.was_stopped;
    if (paused.outcome != read)
        rank.threads.clear();
    note_sleeps(process, paused.threads, rank);
    if (paused.outcome == held_by_another && rank.problem.empty())
        rank.problem = "another debugger holds it, so its stack is unknown; use 'mpi why' there, or detach";
    if (paused.outcome == traced_by_another && rank.problem.empty())
        rank.problem = "it could not be stopped, because another debugger has it, so it was read as it ran";
    // Code outside every known module means that the process has loaded more since it was prepared.
    for (const Thread& thread : rank.threads)
        reader.stale |= std::ranges::any_of(thread.frames, [](const Frame& frame) { return frame.module.empty(); });
    reader.stale |= rank.phase == Phase::before_init || rank.phase == Phase::unread;
    return rank;
}

// A missing stack would pass for a change, and so a stuck job for a moving one.
Pause LocalRanks::pause_whole(std::span<LiveProcess* const> processes, const std::function<void()>& while_held) {
    constexpr int retries_when_crowded = 2;
    constexpr int retries_beside_another = 6;
    Pause pause = pauser_.pause(processes, while_held);
    for (int retry = 0; pause.met_another ? retry < retries_beside_another
                                          : pause.missed_a_thread && while_held && retry < retries_when_crowded;
         ++retry) {
        // Two that start again together would meet again.
        if (pause.met_another)
            std::this_thread::sleep_for(std::chrono::microseconds(std::random_device()() % (2000U << retry)));
        const Seconds held = pause.held;
        pause = pauser_.pause(processes, while_held);
        pause.held += held;
    }
    return pause;
}

Look LocalRanks::look_once(const std::vector<pid_t>& pids, Depth depth) {
    std::vector<LiveProcess*> readable;
    for (const pid_t pid : pids)
        if (const Reader& reader = readers_.at(pid); reader.inspector)
            readable.push_back(reader.process.get());
    const std::function read_queues = [&] {
        // Another plug-in may not expect threads.
        parallel_for(readable.size(), context_.plugin.has_extension() ? usable_processors() : 1,
                     [&](size_t i) { readers_.at(readable[i]->pid()).inspector->read_queues(depth); });
    };
    const Pause pause = depth == Depth::counters ? Pause{std::vector<Paused>(readable.size())}
                                                 : pause_whole(readable, holds_ranks(depth) ? read_queues : nullptr);
    if (!holds_ranks(depth))
        read_queues();

    Look look{.pause = pause.held};
    Sockets sockets;
    auto paused = pause.processes.begin();
    for (const pid_t pid : pids) {
        Reader& reader = readers_.at(pid);
        Rank& rank = look.ranks.emplace_back(reader.inspector ? finish(reader, *paused++) : reader.bare);
        sockets.add_traffic(rank, pid);
        if (depth != Depth::counters && reader.process) {
            breakpoints_[pid].on_polls.update(*reader.process, rank);
            breakpoints_[pid].on_returns.update(rank);
        }
        if (keeps_reads(depth))
            look.encoded_ranks.push_back(rank.communicators.empty() && rank.threads.empty()
                                             ? snapshot_of_bare(rank)
                                             : reader.inspector->snapshot(rank, std::time(nullptr)));
    }
    return look;
}

Look LocalRanks::look(const std::vector<pid_t>& pids, Depth depth) {
    std::erase_if(readers_, [&](const auto& entry) {
        const auto& [pid, reader] = entry;
        // One that has exited is kept, since only we still know which rank it was.
        const bool renew = !reader.inspector || reader.stale || reader.keeps_reads || keeps_reads(depth);
        return !std::ranges::contains(pids, pid) || (renew && !has_exited(pid));
    });
    std::erase_if(breakpoints_, [&](const auto& entry) { return !std::ranges::contains(pids, entry.first); });
    for (const pid_t pid : pids)
        if (!readers_.contains(pid) && depth != Depth::counters)
            pauser_.observe(pid);
    for (const pid_t pid : pids)
        if (!readers_.contains(pid))
            readers_.emplace(pid, prepare(pid, depth));

    Look look = look_once(pids, depth);
    bool learned = false;
    for (size_t i = 0; i < pids.size(); ++i)
        if (const auto& inspector = readers_.at(pids[i]).inspector)
            learned |= inspector->learn_if_useful(look.ranks[i]);
    if (learned) {
        const Seconds first_pause = look.pause;
        look = look_once(pids, depth);
        look.pause += first_pause;
    }
    return look;
}

}  // namespace mqdump
