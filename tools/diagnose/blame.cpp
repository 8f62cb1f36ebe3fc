#include "diagnose/blame.hpp"

#include "diagnose/ascending.hpp"
#include "diagnose/suspects.hpp"
#include "records/call_kind.hpp"

namespace mqdump {
namespace {

using Kind = Reading::Kind;

bool contains(const std::vector<Node>& ascending, Node node) {
    return std::ranges::binary_search(ascending, node);
}

class CollectiveReader {
public:
    CollectiveReader(const Judgement& judgement, const Wait& wait, std::vector<Node> awaited)
        : job_(judgement.job), waits_(judgement.waits), wait_(wait), instance_(*wait.instance),
          fellows_(judgement.waits.fellows_of(wait)), members_(nodes_of(fellows_)), awaited_(std::move(awaited)) {
        for (const Wait* fellow : fellows_)
            for (const Operation* step : steps_of(job_, *fellow))
                tags_.insert(step->tag);
    }

    std::vector<Reading> readings() const {
        const size_t absent = std::max(size() - std::min(size(), members_.size()), awaited_.size());
        if (const std::vector<Node> odd = minority_by(&Wait::starter); !odd.empty())
            return {{Kind::other_call, &wait_, odd, odd.size()}};
        if (contains(members_, awaited_.front()))
            return {disagreement()};
        const bool others_took_part = awaited_.size() < absent && (has_message_from_outside() || has_got_further());
        // Two ranks seldom make the same mistake, and those that are not awaited may have no more part in it.
        const size_t skippers = members_.size() > 1 ? awaited_.size() : absent;
        if (others_took_part && has_counts_by_peer(instance_.call) && members_.size() == 1 && awaited_.size() == 1)
            return {{Kind::counts, &wait_, ascending(std::vector{members_.front(), awaited_.front()}), 1}};
        // The messages of a non-blocking one do not show that the others have made the same call.
        if (instance_.is_nonblocking() && others_took_part && members_.size() == 1 && awaited_.size() == 1)
            return {{Kind::other_call, &wait_, ascending(std::vector{members_.front(), awaited_.front()}), 1}};
        if (instance_.is_nonblocking() && (others_took_part || is_in_a_later_one(awaited_.front())))
            return {disagreement()};
        if (const std::optional<Node> early = member_awaited_by_all_absent())
            return {{Kind::skipped, waits_.of(awaited_.front()).data(), {*early}, 1}};
        if (others_took_part)
            return {{Kind::skipped, &wait_, awaited_, awaited_.size(), is_passed_by()}};
        return {{Kind::skipped, &wait_, awaited_, skippers}, {Kind::superfluous, &wait_, members_, members_.size()}};
    }

private:
    size_t size() const {
        const Communicator* comm = instance_.comm;
        return static_cast<size_t>(
            comm == nullptr ? job_.size() : comm->size + (comm->remote_group ? comm->remote_group->size() : 0));
    }

    /// The members that differ from most in this, of those for which it is known.
    template <class Property>
    std::vector<Node> minority_by(Property property) const {
        using Value = std::remove_cvref_t<std::invoke_result_t<Property, const Wait&>>;
        std::map<Value, std::vector<Node>> by_value;
        for (const Wait* fellow : fellows_)
            by_value[std::invoke(property, *fellow)].push_back(fellow->node);
        by_value.erase(Value());
        const auto most = std::ranges::max_element(by_value, {}, [](const auto& entry) { return entry.second.size(); });
        std::vector<Node> others;
        for (auto entry = by_value.begin(); entry != by_value.end(); ++entry)
            if (entry != most)
                others.append_range(entry->second);
        if (!others.empty() && others.size() >= most->second.size())
            others.append_range(most->second);
        return ascending(std::move(others));
    }

    /// Several ranks that all wait for messages of one member show that it has skipped an exchange before this call.
    std::optional<Node> member_awaited_by_all_absent() const {
        std::set<Node> partners;
        for (const Node node : awaited_) {
            const std::span<const Wait> waits = waits_.of(node);
            if (waits.size() != 1 || waits.front().instance != nullptr)
                return std::nullopt;
            partners.insert_range(waits_.awaited_by(waits.front()).ranks);
        }
        const bool is_one = partners.size() == 1 && contains(members_, *partners.begin());
        return is_one && awaited_.size() > 1 && members_.size() > 1 ? std::optional(*partners.begin()) : std::nullopt;
    }

    /// That others have done their part shows that the call is meant. That the absent are past it, and not still on
    /// their way, shows only if they have company where they are.
    bool is_passed_by() const {
        return std::ranges::all_of(awaited_, [&](Node node) {
            return has_left(waits_.state_of(node)) || std::ranges::any_of(waits_.of(node), [](const Wait& wait) {
                       return wait.instance != nullptr && wait.instance->members.size() > 1;
                   });
        });
    }

    bool is_in_a_later_one(Node node) const {
        return !tags_.empty() && std::ranges::any_of(waits_.of(node), [&](const Wait& other) {
            return other.instance != nullptr && other.instance->is_nonblocking() && other.instance != &instance_ &&
                   std::ranges::any_of(steps_of(job_, other), [&](const Operation* step) {
                       return other.instance->comm->id == instance_.comm->id && step->tag > *tags_.rbegin();
                   });
        });
    }

    /// For ranks that have all made a call. If one has other arguments than the rest, all its messages go astray, so
    /// this takes the two that have most to do with those that are unmatched.
    Reading disagreement() const {
        const Kind kind = instance_.is_nonblocking() ? Kind::other_call : Kind::counts;
        const auto count_of = [](const Wait& fellow) { return fellow.call->arguments.count; };
        if (const auto odd = kind == Kind::counts ? minority_by(count_of) : std::vector<Node>(); !odd.empty())
            return {kind, &wait_, odd, odd.size()};
        std::map<Node, int> shares;
        for (const Rank& rank : job_.ranks())
            for (const Operation& operation : rank.operations)
                if (const auto peer = job_.peer_node(rank, operation); peer && is_own(rank, operation)) {
                    // A member may be waiting its turn. A rank that has left will never send or receive.
                    const Node node = job_.node_of(rank);
                    const int weight = contains(members_, *peer) && contains(members_, node) ? 1 : 2;
                    shares[node] += weight;
                    shares[*peer] += weight;
                }
        std::vector<std::pair<Node, int>> ranked(shares.begin(), shares.end());
        std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second; });
        // Where all are alike, nothing points to any.
        if (ranked.size() < 2 || (ranked.size() > 2 && ranked.front().second == ranked.back().second))
            return {kind, &wait_, members_, members_.size()};
        return {kind, &wait_, ascending(std::vector{ranked[0].first, ranked[1].first}), 1};
    }

    bool is_own(const Rank& rank, const Operation& operation) const {
        return operation.is_collective() && operation.state == State::pending && instance_.comm != nullptr &&
               rank.owner_of(operation).id == instance_.comm->id && tags_.contains(operation.tag);
    }

    /// Whether one of its messages has come from a rank that is no longer in it, and lies unread.
    bool has_message_from_outside() const {
        const auto holds_one = [&](Node node) {
            const Rank* rank = job_.at(node);
            return rank != nullptr && std::ranges::any_of(rank->operations, [&](const Operation& message) {
                       const auto sender = job_.peer_node(*rank, message);
                       return message.queue == Queue::unexpected && is_own(*rank, message) && sender &&
                              !contains(members_, *sender);
                   });
        };
        return std::ranges::any_of(members_, holds_one) || std::ranges::any_of(awaited_, holds_one);
    }

    /// Whether a member is past steps that needed other ranks.
    bool has_got_further() const {
        const Family* family = job_.at(wait_.node)->family;
        const std::string& call = instance_.call;
        if (family == nullptr || tags_.empty())
            return false;
        // These start every step at once.
        if (family->collectives.is_flat(call) || (has_counts_by_peer(call) && call != "MPI_Scatterv"))
            return true;
        return (call == "MPI_Gather" || call == "MPI_Reduce") && std::ranges::any_of(fellows_, [&](const Wait* fellow) {
                   const Rank& rank = *job_.at(fellow->node);
                   return std::ranges::any_of(steps_of(job_, *fellow), [&](const Operation* step) {
                       const Communicator& comm = rank.communicator_of(*step);
                       return step->queue == Queue::receives && rank.owner_of(*step).rank == instance_.root &&
                              family->collectives.follows_another_child((step->peer - comm.rank + comm.size) %
                                                                        comm.size);
                   });
               });
    }

    const Job& job_;
    const Waits& waits_;
    const Wait& wait_;
    const CollectiveInstance& instance_;
    std::vector<const Wait*> fellows_;
    std::vector<Node> members_;
    std::vector<Node> awaited_;
    std::set<int32_t> tags_;
};

/// The ranks in a collective that have not received what this one has sent as part of the same exchange.
std::vector<Node> unready_partners(const Judgement& judgement, const Wait& wait) {
    // Among this many that are all in one call, none has sent or received out of turn.
    constexpr size_t crowd = 8;
    const Job& job = judgement.job;
    std::vector<Node> partners;
    for (const Wait& other : judgement.waits.waits) {
        const Rank& rank = *job.at(other.node);
        const auto is_of_exchange = [&](const Operation& message) {
            return message.queue == Queue::unexpected && message.is_queued() &&
                   job.peer_node(rank, message) == wait.node &&
                   (kind_of(*wait.call) == CallKind::send_receive || other.instance->members.size() >= crowd ||
                    std::ranges::any_of(wait.receives, [&](const Envelope& awaited) {
                        return awaited.tag == message.tag && awaited.comm->id == rank.communicator_of(message).id;
                    }));
        };
        if (other.instance != nullptr && std::ranges::any_of(rank.operations, is_of_exchange))
            partners.push_back(other.node);
    }
    return partners;
}

std::vector<Reading> readings_of(const Judgement& judgement, const Wait& wait) {
    auto [awaited, any_of] = judgement.waits.awaited_by(wait);
    std::erase_if(awaited, [&](Node node) { return !judgement.never_proceeds(node); });
    if (awaited.empty())
        return {};
    if (wait.instance != nullptr)
        return CollectiveReader(judgement, wait, std::move(awaited)).readings();
    // Any one of them may have skipped its send, and nothing tells which.
    if (any_of && awaited.size() > 1)
        return {{Kind::skipped, &wait, {wait.node}, 1}};
    std::vector<Node> partners = unready_partners(judgement, wait);
    partners.append_range(awaited);
    return {{Kind::skipped, &wait, awaited, ascending(std::move(partners)).size()},
            {Kind::superfluous, &wait, {wait.node}, 1}};
}

}  // namespace

std::vector<const Operation*> steps_of(const Job& job, const Wait& wait) {
    const Rank& rank = *job.at(wait.node);
    std::vector<const Operation*> steps;
    for (const Operation& step : rank.operations)
        if (step.is_collective() && step.state == State::pending && !step.is_whole_collective() &&
            step.queue != Queue::unexpected && wait.instance->comm != nullptr &&
            rank.owner_of(step).id == wait.instance->comm->id)
            steps.push_back(&step);
    return steps;
}

std::vector<Reading> simplest_readings(const Judgement& judgement, const std::vector<const Wait*>& waits) {
    std::vector<Reading> readings;
    for (const Wait* wait : waits)
        std::ranges::move(readings_of(judgement, *wait), std::back_inserter(readings));
    if (readings.empty())
        return {};
    // What others have taken part in was meant to be, so that reading goes before one that is only as small.
    const auto cost = [](const Reading& reading) {
        return std::pair(reading.changes, !reading.has_participants_gone && reading.kind < Kind::counts);
    };
    const auto least = cost(*std::ranges::min_element(readings, {}, cost));
    std::erase_if(readings, [&](const Reading& reading) { return cost(reading) != least; });
    return readings;
}

}  // namespace mqdump
