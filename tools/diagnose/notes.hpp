// What could not be seen of some ranks, and limits what is claimed. report/notes.cpp puts it into words.
#pragma once

#include <variant>

#include "diagnose/verdict.hpp"

namespace mqdump {

/// The rank was not among the processes and files that were given.
struct NotGiven {
    auto operator<=>(const NotGiven&) const = default;
};

/// The rank is missing, and one of Job::problems() may say why.
struct NotReached {
    auto operator<=>(const NotReached&) const = default;
};

/// Reading the rank failed, or found damage.
struct ReadFailure {
    std::string problem;  ///< from its record

    auto operator<=>(const ReadFailure&) const = default;
};

/// The rank's queues cannot be read.
struct OnlyStacks {
    std::string problem;

    auto operator<=>(const OnlyStacks&) const = default;
};

/// The rank was read by another plug-in than ours.
struct ForeignPlugin {
    auto operator<=>(const ForeignPlugin&) const = default;
};

/// Some of the rank's queues may hold more than was seen.
struct HiddenQueues {
    std::string reason;  ///< in its transport's words; empty if that gave none

    auto operator<=>(const HiddenQueues&) const = default;
};

/// Nothing shows what one of the rank's calls waits for.
struct OpaqueWait {
    std::string call;

    auto operator<=>(const OpaqueWait&) const = default;
};

/// The rank runs a release of Python whose frames cannot be read.
struct UnknownPython {
    std::string version;

    auto operator<=>(const UnknownPython&) const = default;
};

/// The rank's record may lack calls, and so nothing is concluded from it.
struct GapInRecord {
    record::Gap gap;

    auto operator<=>(const GapInRecord&) const = default;
};

/// The rank's queues are those that the records imply.
struct QueuesFromRecords {
    auto operator<=>(const QueuesFromRecords&) const = default;
};

using RankNote = std::variant<NotGiven, NotReached, ReadFailure, OnlyStacks, ForeignPlugin, HiddenQueues, OpaqueWait,
                              UnknownPython, GapInRecord, QueuesFromRecords>;

/// Each note, and the ranks that it is true of.
using Notes = std::map<RankNote, std::vector<Node>>;

Notes find_notes(const Judgement& judgement);

}  // namespace mqdump
