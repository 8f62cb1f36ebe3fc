#include "diagnose/matches.hpp"

namespace mqdump {
namespace {

std::array<std::pair<int32_t, int32_t>, 4> with_wildcards(int32_t source, int32_t tag) {
    return {{{source, tag}, {any, tag}, {source, any}, {any, any}}};
}

}  // namespace

Matches::Matches(const Job& job, const std::unordered_set<int32_t>& tags) : job_(job) {
    std::multiset<Key> taken;
    std::optional<Key> last_receivable;
    const auto add_receivable = [&](const Key& message) {
        const auto& [receiver, key, is_collective, source, tag] = message;
        if (std::exchange(last_receivable, message) == message)
            return;
        for (const auto& form : with_wildcards(source, tag))
            receivable_.emplace_back(receiver, key, is_collective, form.first, form.second);
    };
    for (const Rank& rank : job.ranks())
        for (const Operation& operation : rank.operations) {
            if (!operation.is_unfinished() || operation.peer == unknown || operation.tag == unknown)
                continue;
            const Communicator& comm = rank.communicator_of(operation);
            const bool is_send = operation.queue == Queue::sends;
            const auto receiver = is_send ? job.peer_node(rank, operation) : job.node_of(rank);
            if (!receiver)
                continue;
            const CommKey key = job.key_of(rank, comm);
            const int32_t source = is_send ? comm.rank : operation.peer;
            const bool is_named = tags.contains(operation.tag);
            const Key own(*receiver, key, operation.is_collective(), source, is_named ? operation.tag : any);
            if (operation.queue != Queue::unexpected) {
                (is_send ? sends_ : receives_).push_back(own);
                continue;
            }
            if (is_named)
                unexpected_.push_back(own);
            if (holds_its_sender(operation))
                taken.insert(own);
            else if (!operation.has(mqdump_flag_probed))
                add_receivable(own);
        }
    for (const Key& send : sends_)
        if (const auto found = taken.find(send); found != taken.end())
            taken.erase(found);
        else
            add_receivable(send);
    for (std::vector<Key>* keys : {&receivable_, &receives_, &sends_, &unexpected_})
        if (!std::ranges::is_sorted(*keys))
            std::ranges::sort(*keys);
}

// Sends with one envelope cannot be told apart, so all of them must have arrived.
bool Matches::is_delivered(const Rank& sender, const Operation& send) const {
    const Communicator& comm = sender.communicator_of(send);
    const auto receiver = job_.peer_node(sender, send);
    if (!receiver || send.tag == unknown)
        return false;
    const Key key(*receiver, job_.key_of(sender, comm), send.is_collective(), comm.rank, send.tag);
    const auto count_in = [&](const std::vector<Key>& keys) {
        const auto [first, last] = std::equal_range(keys.begin(), keys.end(), key);
        return last - first;
    };
    return count_in(unexpected_) >= count_in(sends_);
}

bool Matches::has_message_for(const Rank& receiver, const Envelope& wanted) const {
    return std::ranges::binary_search(receivable_, Key(job_.node_of(receiver), job_.key_of(receiver, *wanted.comm),
                                                       wanted.is_collective, wanted.peer, wanted.tag));
}

bool Matches::has_receive_for(const Rank& sender, const Envelope& sent) const {
    const auto receiver = job_.peer_node(sender, *sent.comm, sent.peer);
    const auto forms = with_wildcards(sent.comm->rank, sent.tag);
    return receiver && std::ranges::any_of(forms, [&](const auto& form) {
               return std::ranges::binary_search(receives_, Key(*receiver, job_.key_of(sender, *sent.comm),
                                                                sent.is_collective, form.first, form.second));
           });
}

}  // namespace mqdump
