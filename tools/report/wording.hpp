// How ranks, sizes and calls are put to the user. Every string that comes back is safe to show on a terminal.
#pragma once

#include "diagnose/ascending.hpp"
#include "records/job.hpp"

namespace mqdump {

constexpr size_t usual_range_count = 6;

/// Such as "0,2,4-63". Past `most` ranges it ends with how many values there are in all.
std::string ranges(std::vector<int32_t> values, size_t most = usual_range_count);

/// The same for ranks. Those of a spawned world follow its number, as in "1:0-3".
std::string rank_list(const Job& job, const std::vector<Node>& nodes, size_t most = usual_range_count);
/// "rank 3" or "ranks 1,3".
std::string rank_phrase(const Job& job, std::vector<Node> nodes);
inline std::string rank_phrase(const Job& job, Node node) {
    return rank_phrase(job, std::vector{node});
}

/// "1 host" or "2 hosts".
std::string counted(size_t count, std::string_view noun);
std::string size_text(int64_t bytes);
std::string time_text(int64_t seconds_since_1970);
std::string tag_phrase(int32_t tag);

std::string name_of(const Communicator& comm);
/// With quotes, unless it is MPI's own name or ours.
std::string quoted_name_of(const Communicator& comm);
/// `name` is empty if the call could not be named.
std::string call_text(std::string_view name);
inline std::string name_of(const Call& call) {
    return call_text(call.name);
}
/// The word for an operation's queue, or for why it is in none.
std::string queue_name(const Operation& operation);
/// Such as "persistent, synchronous".
std::string remarks_on(const Operation& operation);

}  // namespace mqdump
