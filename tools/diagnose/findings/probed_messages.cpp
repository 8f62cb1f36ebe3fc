// Sends that are held up by a receiver that has probed their message, and does not receive it.

#include "diagnose/ascending.hpp"
#include "diagnose/matches.hpp"
#include "diagnose/suspects.hpp"
#include "records/call_kind.hpp"

namespace mqdump {
namespace {

/// Whether MPI_Mprobe has taken it, or a probe that was watched has found it again and again.
bool is_only_probed(const Judgement& judgement, Node receiver, const Operation& message) {
    const Rank& rank = *judgement.job.at(receiver);
    if (message.has(mqdump_flag_probed))
        return judgement.is_stuck(receiver);
    const auto finds_it = [&](const Call& call) {
        const Arguments& arguments = call.arguments;
        const auto fits = [](const auto& argument, int32_t value) {
            return argument && (*argument < 0 || *argument == value);
        };
        return is_probe(call) && arguments.communicator == rank.communicator_of(message).handle &&
               fits(arguments.peer, message.peer) && fits(arguments.tag, message.tag);
    };
    // Such a probe returns before it looks at new messages, so its rank may not count as blocked.
    const Observation& observation = judgement.evidence.of(receiver);
    return observation.progress == Progress::still &&
           (std::ranges::any_of(observation.pollers,
                                [&](const Poller& poller) { return std::ranges::any_of(poller.polls, finds_it); }) ||
            std::ranges::any_of(rank.threads, [&](const Thread& thread) {
                return is_in(thread, CallKind::probe) && finds_it(*thread.call);
            }));
}

const Wait* wait_to_send(const Judgement& judgement, Node sender, Node receiver, const Operation& message) {
    for (const Wait& wait : judgement.waits.of(sender))
        for (const Envelope& sent : wait.sends)
            if (sent.tag == message.tag && sent.comm->id == judgement.job.at(receiver)->communicator_of(message).id &&
                judgement.job.peer_node(*judgement.job.at(sender), *sent.comm, sent.peer) == receiver)
                return &wait;
    return nullptr;
}

}  // namespace

std::vector<Finding> find_probed_only(const Judgement& judgement) {
    if (std::ranges::all_of(judgement.waits.waits, [](const Wait& wait) { return wait.sends.empty(); }))
        return {};
    for (const Rank& rank : judgement.job.ranks())
        for (const Operation& message : rank.operations) {
            const Node receiver = judgement.job.node_of(rank);
            const auto sender = message.queue == Queue::unexpected && is_only_probed(judgement, receiver, message)
                                    ? judgement.job.peer_node(rank, message)
                                    : std::nullopt;
            const Wait* sending = sender ? wait_to_send(judgement, *sender, receiver, message) : nullptr;
            if (!sender || sending == nullptr)
                continue;
            std::vector<const Wait*> waits = {sending};
            for (const Wait& wait : judgement.waits.of(receiver))
                waits.push_back(&wait);
            return {{ascending(std::vector{*sender, receiver}),
                     ProbedOnly{*sender, receiver, &message, summarise(judgement, waits)}}};
        }
    return {};
}

}  // namespace mqdump
