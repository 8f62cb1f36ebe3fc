#include "report/matrix.hpp"

#include <set>

namespace mqdump {
namespace {

constexpr Node most_rows = 64;

/// By sender and receiver. A large or synchronous message shows at both ends, and is still only one.
std::map<std::pair<Node, Node>, size_t> count_messages(const Job& job) {
    struct Ends {
        size_t sends = 0;
        size_t arrivals = 0;
    };
    std::map<std::pair<Node, Node>, std::map<std::pair<CommKey, int32_t>, Ends>> envelopes;
    for (const Rank& rank : job.ranks())
        for (const Operation& operation : rank.operations) {
            const auto peer = operation.queue != Queue::receives && operation.is_queued()
                                  ? job.peer_node(rank, operation)
                                  : std::nullopt;
            if (!peer)
                continue;
            const Node self = job.node_of(rank);
            const std::pair envelope(job.key_of(rank, rank.communicator_of(operation)), operation.tag);
            ++(operation.queue == Queue::sends ? envelopes[{self, *peer}][envelope].sends
                                               : envelopes[{*peer, self}][envelope].arrivals);
        }
    std::map<std::pair<Node, Node>, size_t> counts;
    for (const auto& [route, by_envelope] : envelopes) {
        // A send whose tag is unknown may be any of the arrivals that have no send.
        Ends unpaired;
        for (const auto& [envelope, ends] : by_envelope) {
            const size_t sends = envelope.second != unknown ? ends.sends : 0;
            counts[route] += sends;
            unpaired.sends += ends.sends - sends;
            unpaired.arrivals += ends.arrivals - std::min(ends.arrivals, sends);
        }
        counts[route] += std::max(unpaired.sends, unpaired.arrivals);
    }
    return counts;
}

}  // namespace

Matrix::Matrix(const Judgement& judgement) : block((std::max(judgement.job.size(), 1) + most_rows - 1) / most_rows) {
    const Job& job = judgement.job;
    const auto cell = [&](Node from, Node to) -> Cell& {
        return cells[{from == any ? any : from / block, to / block}];
    };
    for (const auto& [route, count] : count_messages(job))
        cell(route.first, route.second).sent += count;
    for (const Rank& rank : job.ranks())
        for (const Operation& receive : rank.operations)
            if (receive.queue == Queue::receives && receive.state == State::pending && !receive.is_collective())
                if (const auto peer = receive.peer == any ? std::optional(any) : job.peer_node(rank, receive))
                    ++cell(*peer, job.node_of(rank)).awaited;

    const auto one_of_each_block = [&](std::vector<Node> nodes) {
        std::ranges::sort(nodes);
        nodes.erase(std::ranges::unique(nodes, {}, [&](Node node) { return node / block; }).begin(), nodes.end());
        return nodes;
    };
    std::set<const CollectiveInstance*> seen = {nullptr};
    for (const Wait& wait : judgement.waits.waits)
        if (seen.insert(wait.instance).second)
            for (const auto members = one_of_each_block(wait.instance->members);
                 const Node absent : one_of_each_block(judgement.waits.awaited_by(wait).ranks))
                for (const Node member : members)
                    cell(absent, member).is_absent = true;
}

}  // namespace mqdump
