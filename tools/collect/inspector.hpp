// Reading one live process or core into a Rank.
#pragma once

#include "base/read_ahead.hpp"
#include "collect/source.hpp"
#include "snapshot/recording.hpp"
#include "stack/record_reader.hpp"

namespace mqdump {

/// Reads one live process or core: its queues through the plug-in, and its stacks.
class Inspector {
public:
    /// Does all that can be done before the process is stopped, which may include learning. If its queues cannot
    /// be read, it still shows its stacks.
    Inspector(Context& context, Process& process, std::function<ProbePlan()> plan, Depth depth);

    /// For a process that has only stacks to show. `bare` says why.
    Inspector(Context& context, Process& process, Rank bare)
        : context_(context), process_(process), bare_(std::move(bare)) {}

    /// Why its queues cannot be read; empty if they can.
    const std::string& problem() const { return bare_.problem; }
    const LibraryFacts& library() const { return library_; }

    /// It opens no file, so the process may be held meanwhile. Inspectors of our own plug-in may do this in parallel.
    void read_queues(Depth depth);
    Transports transports() { return session_ ? session_->transports() : Transports(); }
    Rank finish(std::span<const ThreadState> threads);

    /// Debug information or an older layout gives the queues. What else learning gives matters only to a blocked call,
    /// so it waits until one is seen. Returns whether another look would now show more.
    bool learn_if_useful(const Rank& rank);

    /// The rank's part of a snapshot. Needs an inspector that was made for a depth that keeps_reads().
    std::string snapshot(const Rank& rank, std::time_t taken) const;

private:
    Thread describe(const ThreadState& state, bool is_first, Rank& rank);
    void open_queues();
    void use(const StoredLayout& layout);
    bool try_to_learn();

    Context& context_;
    Process& process_;
    std::function<ProbePlan()> plan_;
    ReadAhead memory_{process_};
    std::shared_ptr<Recording> recording_;
    std::unique_ptr<Recorder> recorder_;
    std::unique_ptr<Session> session_;  ///< null if there are no queues to read
    Rank bare_;
    LibraryFacts library_;
    std::string layout_;
    bool may_learn_ = false;
    bool is_verified_ = true;
    CallSites sites_;
    Address record_address_;  ///< null without the recorder
    RecordCopy record_;
};

/// The first of these strings that a library defines, or nothing. It is read from the file, and not from a process.
std::string constant_text(Binary& binary, const Family::Names& symbols);

/// A rank whose queues cannot be read, and its part of a snapshot.
Rank bare_rank(const Identity& identity, Phase phase, std::string problem);
std::string snapshot_of_bare(const Rank& rank);

}  // namespace mqdump
