// Every call of a run, merged from the parts that its ranks have written, on one clock.
#pragma once

#include <map>

#include "base/files.hpp"
#include "mqdump/trace_format.hpp"
#include "records/thread.hpp"

namespace mqdump::trace {

/// An index in Trace::calls.
using CallIndex = uint32_t;

struct Call {
    int64_t start;  ///< in nanoseconds
    int64_t end;
    int64_t late = 0;  ///< how much of that it waited for a rank that had not yet come
    uint64_t scope;
    int64_t bytes;
    uint64_t times;
    int32_t peer;
    int32_t tag;
    uint32_t track;
    uint32_t place;
    record::Function function;
    uint8_t op;
    bool has_returned;
};

struct Process {
    uint32_t job;  ///< counted from 0, in the order in which they started
    uint32_t host;
    Head head;
};

/// One thread.
struct Track {
    uint32_t process;
    int32_t thread;
    std::vector<CallIndex> calls{};
};

/// From the call that has started a send to the one that has finished its receive.
struct Arrow {
    CallIndex from;
    CallIndex to;
};

/// The calls that have started one collective, and those that have seen it finish.
struct Meeting {
    std::vector<CallIndex> arrivals;
    std::vector<CallIndex> departures;
};

struct Trace {
    enum class Ended : uint8_t { just_now, earlier };

    /// Throws Error if the folder has no part that can be read.
    Trace(const fs::path& parts, Ended ended);

    const Process& process_of(const Call& call) const { return processes[tracks[call.track].process]; }

    std::vector<std::string> hosts;
    std::vector<Process> processes;  ///< by job and rank
    std::vector<Track> tracks;       ///< by process
    std::vector<Call> calls;
    std::vector<Arrow> arrows;
    std::vector<Meeting> meetings;
    std::vector<Frame> places;
    std::map<std::pair<uint32_t, uint64_t>, std::string> scope_names;  ///< by process and identity
    std::vector<std::string> problems;
};

/// Moves each host's times so that no message arrives before it is sent, and the first call starts at 0.
void align_clocks(Trace& trace);

}  // namespace mqdump::trace
