#include "collect/inspector.hpp"

#include <csignal>
#include <set>

#include "base/error.hpp"
#include "base/messages.hpp"
#include "learn/licence.hpp"
#include "process/live_process.hpp"
#include "process/starters.hpp"
#include "process/unwind.hpp"
#include "records/call_kind.hpp"
#include "snapshot/snapshot.hpp"
#include "stack/circumstances.hpp"

namespace mqdump {

Inspector::Inspector(Context& context, Process& process, std::function<ProbePlan()> plan, Depth depth)
    : context_(context), process_(process), plan_(std::move(plan)),
      recording_(keeps_reads(depth) ? std::make_shared<Recording>() : nullptr),
      recorder_(recording_ ? std::make_unique<Recorder>(memory_, *recording_) : nullptr) {
    try {
        refuse_intel_mpi(process);
        record_address_ = process.find_symbol(record::symbol).value_or(Address());
        open_queues();
    } catch (const Error& error) {
        session_.reset();
        may_learn_ = false;
        bare_ = bare_rank(process.identity(), Phase::unread, error.what());
    }
}

void Inspector::open_queues() {
    session_ = std::make_unique<Session>(context_.plugin, recording_ ? static_cast<Target&>(*recorder_) : memory_,
                                         process_.identity().launcher_rank);
    if (!context_.plugin.has_extension()) {
        session_->prepare();
        return;
    }
    session_->use_layout("");
    library_ = session_->library();
    may_learn_ = library_.identity != 0 && process_.origin_of(process_.mpi_module()->start) != Origin::program;
    if (const StoredLayout* stored = context_.layouts.find(process_, library_)) {
        use(*stored);
        // A core is one look, which proves nothing with any layout.
        may_learn_ = !stored->is_current() && dynamic_cast<LiveProcess*>(&process_) != nullptr;
    } else if (!library_.from_types) {
        use(context_.layouts.obtain(process_, library_, plan_));
    } else if (library_.ucx_identity != 0) {
        try_to_learn();
    }
}

void Inspector::use(const StoredLayout& layout) {
    layout_ = layout.text;
    is_verified_ = layout.is_verified();
    may_learn_ = false;
    session_->use_layout(layout_);
    library_ = session_->library();
    sites_ = CallSites(layout.file, process_.find_symbol(anchor_function).value_or(Address()));
}

bool Inspector::try_to_learn() {
    if (!std::exchange(may_learn_, false))
        return false;
    try {
        use(context_.layouts.obtain(process_, library_, plan_));
        return true;
    } catch (const Error& error) {
        static std::set<std::string> told;
        if (told.insert(error.what()).second)
            tell("going on with debug information alone: {}", error.what());
        return false;
    }
}

bool Inspector::learn_if_useful(const Rank& rank) {
    return std::ranges::any_of(rank.threads, [](const Thread& thread) { return thread.call.has_value(); }) &&
           try_to_learn();
}

void Inspector::read_queues(Depth depth) {
    using enum RecordCopy::Extent;
    if (session_)
        session_->refresh();
    memory_.forget();
    record_ = RecordCopy(process_, record_address_, depth == Depth::counters ? progress : everything);
}

Thread Inspector::describe(const ThreadState& state, bool is_first, Rank& rank) {
    const bool is_live = dynamic_cast<LiveProcess*>(&process_) != nullptr;
    ThreadMemory memory(process_, state.stack);
    auto frames = state.registers ? unwind(process_, memory, *state.registers) : std::vector<Registers>();
    // The first thread in a core is the one that took the signal.
    if (is_first && rank.process.fatal_signal == SIGABRT && undo_handling_of_abort(process_, frames))
        rank.process.fatal_signal = 0;
    StackSample sample(memory, sites_, threading_of(rank), std::move(frames));
    sample.is_in_unknown_library = rank.phase == Phase::unread;
    sample.blocked_signals = state.blocked_signals;
    const python::Interpreter* python = process_.interpreter();
    sample.python = !is_live && python != nullptr && state.registers
                        ? python->copy_frames(memory, state.registers->sp())
                        : state.stack.python;
    Thread thread = describe_thread(memory, process_, sample);
    if (!is_live)
        note_system_call(memory, sample, thread);
    if (thread.call && completes_requests(kind_of(*thread.call)) && rank.has_nonblocking_collective())
        thread.call->starters = find_starters(process_, sample.frames);
    thread.id = state.id;
    thread.run_time = state.run_time;
    thread.sleeping = state.sleeping;
    return thread;
}

Rank Inspector::finish(std::span<const ThreadState> threads) {
    Rank rank = session_ ? Rank{.process = process_.identity(), .is_verified = is_verified_} : bare_;
    if (session_)
        session_->fill(rank);
    const python::Interpreter* python = threads.empty() ? nullptr : process_.interpreter();
    if (python != nullptr && !python->is_known())
        rank.process.unknown_python = python->version();
    for (const ThreadState& state : threads)
        rank.threads.push_back(describe(state, &state == threads.data(), rank));
    std::sort(rank.threads.begin(), rank.threads.end(), [&](const Thread& a, const Thread& b) {
        return std::pair(a.id != rank.process.pid, a.id) < std::pair(b.id != rank.process.pid, b.id);
    });
    attach_record(rank, std::exchange(record_, {}).decode(process_));
    return rank;
}

std::string Inspector::snapshot(const Rank& rank, std::time_t taken) const {
    RankSnapshot snapshot{.process = rank.process,
                          .phase = bare_.phase,
                          .problem = bare_.problem,
                          .threads = rank.threads,
                          .record = rank.record,
                          .time = std::max<std::time_t>(taken, 0)};
    if (session_) {
        snapshot.phase = rank.phase == Phase::gone ? Phase::gone : Phase::running;
        snapshot.problem = rank.problem;
        snapshot.layout = layout_;
        snapshot.recording = recording_;
    }
    // Only a library that has been read is looked into.
    if (const Module* mpi = rank.process.has_no_mpi ? nullptr : process_.mpi_module())
        snapshot.library =
            rank.family == nullptr
                ? mpi->path.native()
                : fmt::format("{} {} ({})", rank.family->name,
                              constant_text(*mpi->binary, rank.family->build.version_strings), mpi->path.native());
    return encode_rank(snapshot);
}

std::string constant_text(Binary& binary, const Family::Names& symbols) {
    constexpr size_t longest = 80;
    for (const std::string_view symbol : symbols)
        if (const auto address = binary.find_symbol(std::string(symbol))) {
            std::string text;
            for (char c = 0;
                 text.size() < longest &&
                 binary.elf().read_constant(*address + text.size(), std::as_writable_bytes(std::span(&c, 1))) &&
                 c != 0;)
                text += c;
            return text;
        }
    return {};
}

Rank bare_rank(const Identity& identity, Phase phase, std::string problem) {
    return {.process = identity, .phase = phase, .problem = std::move(problem)};
}

std::string snapshot_of_bare(const Rank& rank) {
    return encode_rank(
        {.process = rank.process, .phase = rank.phase, .problem = rank.problem, .threads = rank.threads});
}

}  // namespace mqdump
