#include "diagnose/notes.hpp"

namespace mqdump {
namespace {

/// The gravest thing that limits the record of a rank.
std::optional<RankNote> note_on(const Job& job, Node node) {
    const Rank* rank = job.at(node);
    if (rank == nullptr)
        return job.problems().empty() ? RankNote(NotGiven()) : NotReached();
    if (rank->has_only_stacks())
        return OnlyStacks{rank->problem};
    if (!rank->problem.empty() && (rank->phase == Phase::unread || rank->phase == Phase::running))
        return ReadFailure{rank->problem};
    if (rank->by_other_plugin)
        return ForeignPlugin();
    if (std::ranges::any_of(rank->communicators, [](const Communicator& comm) { return comm.incomplete != 0; }))
        return HiddenQueues{rank->why_incomplete};
    if (rank->is_from_records)
        return QueuesFromRecords();
    return std::nullopt;
}

}  // namespace

Notes find_notes(const Judgement& judgement) {
    Notes notes;
    for (Node node = 0; node < judgement.job.size(); ++node)
        if (const auto note = note_on(judgement.job, node))
            notes[*note].push_back(node);
    for (const Wait& wait : judgement.waits.waits)
        if (judgement.is_opaque(wait))
            notes[OpaqueWait{wait.call->name}].push_back(wait.node);
    for (const Rank& rank : judgement.job.ranks())
        if (!rank.process.unknown_python.empty())
            notes[UnknownPython{rank.process.unknown_python}].push_back(judgement.job.node_of(rank));
    for (const Rank& rank : judgement.job.ranks())
        if (rank.record && rank.record->gap != record::Gap::none)
            notes[GapInRecord{rank.record->gap}].push_back(judgement.job.node_of(rank));
    return notes;
}

}  // namespace mqdump
