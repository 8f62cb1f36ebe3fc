// Messages that nothing receives, and that differ from an awaited one in a single part of the envelope.

#include "diagnose/ascending.hpp"
#include "diagnose/suspects.hpp"

namespace mqdump {
namespace {

using Difference = NearMiss::Difference;
using Message = NearMiss::Message;

constexpr size_t most_findings = 4;

bool is_alike(const Operation& a, const Operation& b) {
    return std::tie(a.communicator, a.queue, a.state, a.flags, a.peer, a.tag) ==
           std::tie(b.communicator, b.queue, b.state, b.flags, b.peer, b.tag);
}

/// The messages that will never be received, indexed by each part of their envelope but one. Only the first under each
/// key is kept. Where a receive may have a wildcard, messages are entered under `any` too.
class UnreceivedMessages {
public:
    struct Entry : Message {
        CommKey key;
        int32_t source;  ///< as the communicator numbers it, like the next
        int32_t destination;
    };

    explicit UnreceivedMessages(const Judgement& judgement) {
        const Job& job = judgement.job;
        // Of a flood, the first messages stand for all whose tag nothing names.
        constexpr ptrdiff_t most_of_other_tags = 4096;
        for (const Rank& rank : job.ranks())
            for (const Operation* before = nullptr; const Operation& operation : rank.operations) {
                const bool is_far_back = &operation - rank.operations.data() > most_of_other_tags;
                if (const Operation* other = std::exchange(before, &operation);
                    is_far_back && (is_alike(*other, operation) ||
                                    (other->communicator == operation.communicator && other->queue == operation.queue &&
                                     !judgement.waits.tags.contains(operation.tag))))
                    continue;
                const auto peer = job.peer_node(rank, operation);
                if (!peer || operation.queue == Queue::receives || operation.state != State::pending ||
                    operation.tag < 0 || operation.has(mqdump_flag_collective | mqdump_flag_maybe_collective))
                    continue;
                const bool is_send = operation.queue == Queue::sends;
                const Node sender = is_send ? job.node_of(rank) : *peer;
                const Node receiver = is_send ? *peer : job.node_of(rank);
                const Communicator& comm = rank.communicator_of(operation);
                // A rank that can still act may yet receive it.
                if (judgement.never_proceeds(receiver) &&
                    !(is_send && judgement.waits.transfers.contains({sender, receiver})))
                    add({{sender, receiver, &comm, operation.tag, operation.bytes},
                         job.key_of(rank, comm),
                         is_send ? comm.rank : operation.peer,
                         is_send ? operation.peer : comm.rank});
            }
    }

    /// A tag that many ranks have sent is rightly early, so this takes the one that the fewest have.
    const Entry* with_any_tag(Node receiver, Node sender, CommKey key) const {
        const auto found = without_tag_.find({receiver, sender, key});
        if (found == without_tag_.end())
            return nullptr;
        return &*std::ranges::min_element(
            found->second, {}, [&](const Entry& entry) { return senders_.at({receiver, key, entry.tag}).size(); });
    }
    const Entry* on_any_communicator(Node receiver, Node sender, int32_t tag) const {
        return find(without_communicator_, {receiver, sender, tag});
    }
    const Entry* to_any_rank(Node sender, CommKey key, int32_t tag) const {
        return find(without_receiver_, {sender, key, tag});
    }

    // A number that is right for one communicator stands for another process in the next.
    const Entry* to_same_number(Node sender, const Envelope& wanted) const {
        return find(by_destination_number_, {sender, wanted.comm->rank, wanted.tag});
    }
    const Entry* from_same_number(Node receiver, const Envelope& wanted) const {
        return find(by_source_number_, {receiver, wanted.peer, wanted.tag});
    }

    /// If several ranks have sent it the same thing, it is collecting from them in turn, and only one is late.
    const Entry* from_only_one_rank(Node receiver, CommKey key, int32_t tag) const {
        const Entry* entry = find(without_sender_, {receiver, key, tag});
        return entry != nullptr && senders_.at({receiver, key, tag}).size() == 1 ? entry : nullptr;
    }

private:
    template <class Map>
    static const Entry* find(const Map& map, const typename Map::key_type& key) {
        const auto found = map.find(key);
        return found == map.end() ? nullptr : &found->second;
    }

    void add(const Entry& entry) {
        for (const Node sender : {entry.sender, any}) {
            without_tag_[{entry.receiver, sender, entry.key}].push_back(entry);
            for (const int32_t tag : {entry.tag, any})
                without_communicator_.try_emplace({entry.receiver, sender, tag}, entry);
            without_receiver_.try_emplace({sender, entry.key, entry.tag}, entry);
            by_destination_number_.try_emplace({sender, entry.destination, entry.tag}, entry);
        }
        without_receiver_.try_emplace({entry.sender, entry.key, any}, entry);
        by_destination_number_.try_emplace({entry.sender, entry.destination, any}, entry);
        for (const int32_t tag : {entry.tag, any})
            by_source_number_.try_emplace({entry.receiver, entry.source, tag}, entry);
        without_sender_.try_emplace({entry.receiver, entry.key, entry.tag}, entry);
        senders_[{entry.receiver, entry.key, entry.tag}].insert(entry.sender);
    }

    std::map<std::tuple<Node, Node, CommKey>, std::vector<Entry>> without_tag_;
    std::map<std::tuple<Node, Node, int32_t>, Entry> without_communicator_;
    std::map<std::tuple<Node, int32_t, int32_t>, Entry> by_source_number_;
    std::map<std::tuple<Node, int32_t, int32_t>, Entry> by_destination_number_;
    std::map<std::tuple<Node, CommKey, int32_t>, Entry> without_receiver_;
    std::map<std::tuple<Node, CommKey, int32_t>, Entry> without_sender_;
    std::map<std::tuple<Node, CommKey, int32_t>, std::set<Node>> senders_;
};

class NearMisses {
public:
    explicit NearMisses(const Judgement& judgement) : job_(judgement.job), messages_(judgement) {}

    void check(const NearMiss::Receive& receive) {
        const auto& [receiver, envelope, wait] = receive;
        const Rank& rank = *job_.at(receiver);
        const Node sender = job_.peer_node(rank, *envelope.comm, envelope.peer).value_or(any);
        const CommKey key = job_.key_of(rank, *envelope.comm);
        const int32_t tag = envelope.tag;
        const bool is_exact = sender != any && tag != any && wait != nullptr;

        // The same tag on another communicator is the closer miss, since tags are seldom equal by chance.
        if (const auto* message = messages_.on_any_communicator(receiver, sender, tag);
            message != nullptr && message->key != key)
            return add({Difference::communicator, receive, *message});
        const auto* other_tag = tag != any ? messages_.with_any_tag(receiver, sender, key) : nullptr;
        if (other_tag != nullptr && other_tag->tag != tag && sender != any)
            return add({Difference::tag, receive, *other_tag});
        if (const auto* message = messages_.to_any_rank(sender, key, tag);
            wait != nullptr && message != nullptr && message->receiver != receiver && message->sender != receiver)
            return add({Difference::peer, receive, *message});
        // What the awaited rank has sent says more than what a third has.
        if (const auto* message = messages_.to_same_number(sender, envelope);
            wait != nullptr && message != nullptr && message->key != key && message->sender != receiver)
            return add({Difference::numbering, receive, *message});
        if (const auto* message = messages_.from_only_one_rank(receiver, key, tag);
            is_exact && message != nullptr && message->sender != sender)
            return add({Difference::peer, receive, *message});
        if (const auto* message = messages_.from_same_number(receiver, envelope);
            wait != nullptr && message != nullptr && message->key != key)
            return add({Difference::numbering, receive, *message});
        if (other_tag != nullptr && other_tag->tag != tag)
            return add({Difference::tag, receive, *other_tag});
    }

    std::vector<Finding> findings() const {
        std::vector<Finding> findings;
        for (const auto& [order, misses] : found_)
            for (const NearMiss& miss : misses)
                if (findings.size() < most_findings)
                    findings.push_back({ranks_of(miss), miss});
        if (!findings.empty())
            std::get<NearMiss>(findings.back().facts).pairs_left_out = pairs_.size() - findings.size();
        return findings;
    }

private:
    static std::vector<Node> ranks_of(const NearMiss& miss) {
        return ascending(std::vector{miss.message.sender, miss.receive.receiver});
    }

    void add(const NearMiss& miss) {
        // With a wildcard for one part, whatever has come early differs in the other, so that is the weakest sign.
        const Envelope& wanted = miss.receive.envelope;
        const bool is_weak = (miss.difference == Difference::tag && wanted.peer == any) ||
                             (miss.difference == Difference::peer && wanted.tag == any);
        std::vector<NearMiss>& alike = found_[{is_weak, miss.difference}];
        if (pairs_.emplace(miss.difference, ranks_of(miss)).second && alike.size() < most_findings)
            alike.push_back(miss);
    }

    const Job& job_;
    UnreceivedMessages messages_;
    std::set<std::pair<Difference, std::vector<Node>>> pairs_;
    std::map<std::pair<bool, Difference>, std::vector<NearMiss>> found_;  ///< in the order of reporting
};

/// The receives that were posted ahead, and that a blocked send may be meant for.
std::vector<NearMiss::Receive> receives_posted_for(const Judgement& judgement, const std::vector<const Wait*>& waits) {
    const Job& job = judgement.job;
    std::set<std::pair<Node, Node>> senders_and_receivers;
    for (const Wait* wait : waits)
        for (const Envelope& envelope : wait->sends)
            if (const auto peer = job.peer_node(*job.at(wait->node), *envelope.comm, envelope.peer))
                senders_and_receivers.emplace(wait->node, *peer);
    // If the receiver is held up by a message too, its receive is only early.
    std::set<Node> in_point_to_point;
    for (const Wait& wait : judgement.waits.waits)
        if (wait.instance == nullptr)
            in_point_to_point.insert(wait.node);

    std::vector<NearMiss::Receive> receives;
    for (const Rank& rank : job.ranks())
        for (const Operation& operation : rank.operations) {
            if (operation.queue != Queue::receives || !operation.is_queued() || operation.tag == unknown)
                continue;
            const Node receiver = job.node_of(rank);
            if (const auto sender = job.peer_node(rank, operation);
                sender && senders_and_receivers.contains({*sender, receiver}) && !in_point_to_point.contains(receiver))
                receives.push_back({receiver, Envelope::of(rank, operation), nullptr});
        }
    return receives;
}

}  // namespace

std::vector<Finding> find_near_misses(const Judgement& judgement, const Suspects& suspects) {
    std::vector<const Wait*> waits = suspects.on_departed;
    for (const Knot& knot : suspects.knots)
        std::ranges::copy(knot.pivots.empty() ? knot.waits : knot.pivots, std::back_inserter(waits));
    waits = ascending(std::move(waits));

    NearMisses misses(judgement);
    for (const Wait* wait : waits)
        for (const Envelope& envelope : wait->receives)
            misses.check({wait->node, envelope, wait});
    for (const NearMiss::Receive& receive : receives_posted_for(judgement, waits))
        misses.check(receive);
    return misses.findings();
}

}  // namespace mqdump
