#include "diagnose/matches.hpp"

namespace mqdump {
namespace {

std::array<std::pair<int32_t, int32_t>, 4> with_wildcards(int32_t source, int32_t tag) {
    return {{{source, tag}, {any, tag}, {source, any}, {any, any}}};
}

}  // namespace

Matches::Matches(const Job& job) : job_(job) {
    for (const Rank& rank : job.ranks())
        for (const Operation& operation : rank.operations) {
            if (!operation.is_unfinished() || operation.has(mqdump_flag_probed) || operation.peer == unknown ||
                operation.tag == unknown)
                continue;
            const Communicator& comm = rank.communicator_of(operation);
            const bool is_send = operation.queue == Queue::sends;
            const auto receiver = is_send ? job.peer_node(rank, operation) : job.node_of(rank);
            const CommKey key = job.key_of(rank, comm);
            if (operation.queue == Queue::receives)
                takers_.emplace_back(job.node_of(rank), key, operation.is_collective(), operation.peer, operation.tag);
            else if (receiver)
                for (const auto& [source, tag] : with_wildcards(is_send ? comm.rank : operation.peer, operation.tag))
                    offers_.emplace_back(*receiver, key, operation.is_collective(), source, tag);
        }
    std::sort(offers_.begin(), offers_.end());
    std::sort(takers_.begin(), takers_.end());
}

bool Matches::has_offer(const Rank& receiver, const Envelope& wanted, bool collective) const {
    return std::binary_search(
        offers_.begin(), offers_.end(),
        Key(job_.node_of(receiver), job_.key_of(receiver, *wanted.comm), collective, wanted.peer, wanted.tag));
}

bool Matches::has_taker(const Rank& sender, const Envelope& sent, bool collective) const {
    const auto receiver = job_.peer_node(sender, *sent.comm, sent.peer);
    const auto forms = with_wildcards(sent.comm->rank, sent.tag);
    return receiver && std::any_of(forms.begin(), forms.end(), [&](const auto& form) {
               return std::binary_search(
                   takers_.begin(), takers_.end(),
                   Key(*receiver, job_.key_of(sender, *sent.comm), collective, form.first, form.second));
           });
}

}  // namespace mqdump
