// How what the recorder has kept is put to the user. Every string that comes back is safe to show on a terminal.
#pragma once

#include "report/statements.hpp"
#include "report/style.hpp"

namespace mqdump {

const char* gap_text(record::Gap gap);
/// Such as "MPI_SUM"; empty for none.
std::string operator_text(uint8_t op);
/// A number, or "any", "none" or "root"; empty if it is unknown.
std::string argument_text(int32_t peer_or_tag);
/// By the library's name for it, if that is known. `scope` is null if it has been freed.
std::string name_of(const Rank& rank, const RecordedScope* scope);
std::string quoted_name_of(const Rank& rank, const RecordedScope& scope);
/// Such as "rank 2 called MPI_Bcast (root 1, 4 bytes) at solve.c:18".
std::string side_text(const Job& job, const Parting::Side& side);

inline std::span<const RecordedCall> last_calls(const RecordedThread& thread, const Style& style) {
    return std::span(thread.calls).last(std::min(thread.calls.size(), style.history));
}

Statement describe(const Job& job, const Parting& parting);

}  // namespace mqdump
