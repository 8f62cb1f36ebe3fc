#include "report/recorded.hpp"

#include "base/error.hpp"
#include "report/places.hpp"
#include "report/wording.hpp"

namespace mqdump {

using Aspect = Parting::Aspect;

std::string side_text(const Job& job, const Parting::Side& side) {
    const RecordedCollective* call = side.collective;
    if (call == nullptr)
        return fmt::format("{} had made one sequence of calls", rank_phrase(job, side.nodes));
    std::vector<std::string> arguments;
    if (call->root >= 0)
        arguments.push_back(fmt::format("root {}", call->root));
    if (call->op != 0)
        arguments.push_back(operator_text(call->op));
    if (call->bytes >= 0)
        arguments.push_back(counted(static_cast<size_t>(call->bytes), "byte"));
    return fmt::format("{} called {}{} at {}", rank_phrase(job, side.nodes), record::signature_of(call->function).name,
                       arguments.empty() ? "" : fmt::format(" ({})", fmt::join(arguments, ", ")),
                       point_text(point_of(side.record->places[call->place])));
}

const char* gap_text(record::Gap gap) {
    switch (gap) {
    case record::Gap::bypassed:
        return "some code calls MPI past the recorder, by a PMPI_ name or through dlsym";
    case record::Gap::failed_wait:
        return "a wait or a test has failed";
    case record::Gap::abandoned_call:
        return "a call was left by a jump or an exception";
    case record::Gap::too_many_threads:
        return "more than 32 threads have been in MPI";
    default:
        return "it is damaged";
    }
}

std::string operator_text(uint8_t op) {
    if (op == 0 || op > record::operator_names.size())
        return op == 0 ? "" : "an operator of the program's";
    std::string name = record::operator_names[op - 1U];
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
    return "MPI_" + name;
}

std::string argument_text(int32_t peer_or_tag) {
    return peer_or_tag >= 0                  ? std::to_string(peer_or_tag)
           : peer_or_tag == any              ? "any"
           : peer_or_tag == record::nobody   ? "none"
           : peer_or_tag == record::own_root ? "root"
                                             : "";
}

std::string name_of(const Rank& rank, const RecordedScope* scope) {
    if (scope == nullptr)
        return "(freed)";
    const bool is_communicator = scope->kind == record::ScopeKind::communicator;
    if (const Communicator* comm = is_communicator ? rank.find_communicator(scope->handle) : nullptr)
        return name_of(*comm);
    return !scope->name.empty() ? printable(scope->name) : is_communicator ? "(unnamed)" : "(a window)";
}

std::string quoted_name_of(const Rank& rank, const RecordedScope& scope) {
    const std::string name = name_of(rank, &scope);
    return name.starts_with("MPI_COMM_") || name.starts_with('(') ? name : '"' + name + '"';
}

Statement describe(const Job& job, const Parting& parting) {
    constexpr size_t most_sides = 4;
    constexpr std::array aspects = {"made another call", "gave another root", "gave another operator",
                                    "gave another size", "called from another place"};
    const std::vector<Node> odd = parting.odd_ranks();
    const bool has_majority = !std::ranges::binary_search(odd, parting.sides.back().nodes.front());
    const std::string scope = quoted_name_of(*job.at(parting.member), *parting.scope);
    const std::string who = rank_phrase(job, odd);
    const std::string which = fmt::format("collective {} on {}", parting.order + 1, scope);

    Statement statement{parting.aspect == Aspect::size ? "count_mismatch" : "collective_mismatch",
                        "Collective mismatch: "};
    statement.headline +=
        parting.aspect == Aspect::forgotten ? fmt::format("{} parted {}before {}, the oldest on record", who,
                                                          has_majority ? "from the rest " : "", which)
        : !has_majority                     ? fmt::format("{} parted at {}", who, which)
        : parting.shift != 0
            ? fmt::format("{} {} {}", who, parting.shift > 0 ? "skipped" : "made an extra call before", which)
            : fmt::format("{} {} in {}", who, aspects[static_cast<size_t>(parting.aspect)], which);
    for (size_t side = 0; side < parting.sides.size(); ++side)
        if (side + 1 < most_sides || side + 1 == parting.sides.size())
            statement.details.push_back(side_text(job, parting.sides[side]));
    const Parting::Side& usual = parting.sides.back();
    if (const uint64_t since = usual.record->scope_with_identity(parting.scope->identity)->collectives - parting.order;
        since > 1 && parting.aspect != Aspect::forgotten)
        statement.details.push_back(fmt::format("{} has made {} there since", rank_phrase(job, usual.nodes.front()),
                                                counted(since - 1, "collective call")));
    return statement;
}

}  // namespace mqdump
