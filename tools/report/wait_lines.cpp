#include "report/wait_lines.hpp"

#include <ranges>

#include "base/error.hpp"
#include "records/call_kind.hpp"
#include "report/places.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

std::string peer_phrase(const Job& job, Node node, const Envelope& envelope) {
    const auto peer = job.peer_node(*job.at(node), *envelope.comm, envelope.peer);
    return peer ? rank_phrase(job, *peer) : "any rank";
}

/// Such as `rank 3 to receive tag 0 on "grid"`.
std::string send_phrase(const Job& job, Node sender, const Envelope& envelope) {
    return fmt::format("{} to receive {} on {}", peer_phrase(job, sender, envelope), tag_phrase(envelope.tag),
                       quoted_name_of(*envelope.comm));
}

/// Empty if it is not a call on a window, or nothing is known of what it waits for.
std::string window_phrase(const Judgement& judgement, const Wait& wait) {
    const Job& job = judgement.job;
    const Rank& rank = *job.at(wait.node);
    const CallKind kind = wait.call->name == "MPI_Win_test" ? CallKind::exposure : kind_of(*wait.call);
    if (kind != CallKind::lock && kind != CallKind::access && kind != CallKind::exposure)
        return "";
    Awaited awaited = judgement.waits.awaited_by(wait);
    if (awaited.ranks.empty())
        return "";
    const std::string who = (awaited.any_of ? "one of " : "") + rank_phrase(job, awaited.ranks);
    if (kind != CallKind::lock)
        return fmt::format(" for {} to call MPI_Win_{}", who, kind == CallKind::access ? "post" : "complete");
    std::optional<Node> target;
    for (const Window& window : rank.windows)
        if (window.handle == wait.call->arguments.window)
            target = job.peer_node(rank, rank.communicator_of(window), wait.call->arguments.peer.value_or(unknown));
    // Otherwise it waits for the target, or some member, to call MPI at all.
    const bool is_held = std::ranges::all_of(awaited.ranks, [&](Node node) {
        return judgement.waits.state_of(node) == RankState::blocked || (target && node != target);
    });
    return fmt::format(" for a window lock{}{}", target ? " on " + rank_phrase(job, *target) : "",
                       is_held ? fmt::format(", which {} holds", who) : "");
}

/// Empty unless the call creates a communicator, and waits for a message under the tag that the program gave it.
std::string creation_phrase(const Job& job, const Wait& wait) {
    const Rank& rank = *job.at(wait.node);
    if (rank.family == nullptr ||
        (wait.call->name != "MPI_Intercomm_create" && wait.call->name != "MPI_Comm_create_group"))
        return "";
    for (const Operation& step : rank.operations)
        if (step.queue == Queue::receives && step.state == State::pending)
            if (const auto tag = step.is_collective() ? rank.family->collectives.creation_tag(step.tag)
                                 : is_received_by_call(*wait.thread, step) ? std::optional(step.tag)
                                                                           : std::nullopt)
                return fmt::format(" for tag {} from {}", *tag, peer_phrase(job, wait.node, Envelope::of(rank, step)));
    return "";
}

}  // namespace

std::string receive_phrase(const Job& job, Node receiver, const Envelope& envelope) {
    return fmt::format("{} from {} on {}", tag_phrase(envelope.tag), peer_phrase(job, receiver, envelope),
                       quoted_name_of(*envelope.comm));
}

std::string instance_phrase(const Job& job, const Wait& wait) {
    const CollectiveInstance& instance = *wait.instance;
    std::string text = !instance.is_nonblocking() ? printable(instance.call)
                       : wait.starter.empty()
                           ? "a non-blocking collective"
                           : fmt::format("a non-blocking collective (probably {})", printable(wait.starter));
    // The communicator of a file is the library's own, and the user does not know it.
    if (instance.comm == nullptr || (kind_of(instance.call) == CallKind::composite && instance.comm->name.empty()))
        return text;
    if (instance.root != unknown) {
        text += fmt::format(" with root {}", instance.root);
        if (const auto root = job.peer_node(*job.at(instance.members.front()), *instance.comm, instance.root);
            root && root != instance.root)
            text += fmt::format(" (world {})", rank_phrase(job, *root));
    }
    return text + " on " + quoted_name_of(*instance.comm);
}

std::string WaitLines::what_for(const WaitSummary& summary) const {
    const Wait& wait = *summary.wait;
    if (!summary.unmatched)
        return window_phrase(judgement_, wait) + creation_phrase(job_, wait);
    const auto& [queue, envelope] = *summary.unmatched;
    const size_t others = wait.receives.size() + wait.sends.size() - 1;
    return fmt::format(" for {}{}",
                       queue == Queue::sends ? send_phrase(job_, wait.node, envelope)
                                             : receive_phrase(job_, wait.node, envelope),
                       others > 0 ? fmt::format(", and {} more", others) : "");
}

void WaitLines::add(const WaitSummary& summary) {
    const CollectiveInstance* instance = summary.wait->instance;
    const bool is_the_call = instance != nullptr && !instance->is_nonblocking();
    Groups groups;
    for (const Wait* wait : judgement_.waits.fellows_of(*summary.wait)) {
        const std::string collective = instance != nullptr ? instance_phrase(job_, *wait) : "";
        const std::string own = wait == summary.wait ? what_for(summary) : "";
        groups[{judgement_.places.of(*wait->thread),
                kind_of(*wait->call) == CallKind::poll ? Line::Verb::polls_with : Line::Verb::waits_in,
                is_the_call ? collective : name_of(*wait->call),
                own.empty() && instance != nullptr && !is_the_call ? " for " + collective : own, !wait->thread->call}]
            .push_back(wait->node);
    }
    add(groups);
    if (const auto& request = summary.unstarted) {
        std::string hint =
            fmt::format("{} has a persistent {} that would match, but it is not started; is MPI_Start missing?",
                        rank_phrase(job_, request->owner), request->queue == Queue::sends ? "send" : "receive");
        if (!std::ranges::contains(lines_, hint))
            lines_.push_back(std::move(hint));
    }
}

void WaitLines::add(const WaitSummaries& summaries) {
    for (const WaitSummary& summary : summaries.first)
        add(summary);
    if (summaries.left_out > 0)
        lines_.push_back(fmt::format("and {} more", summaries.left_out));
}

void WaitLines::add_calls_of(const std::vector<Node>& nodes) {
    Groups groups;
    for (const Node node : nodes)
        if (const Thread* thread = thread_in_mpi(*job_.at(node)); thread != nullptr && thread->call)
            groups[{judgement_.places.of(*thread), Line::Verb::is_in, name_of(*thread->call)}].push_back(node);
    add(groups);
}

void WaitLines::add_places_of(const std::vector<Node>& nodes) {
    constexpr size_t most_places = 4;
    add_calls_of(nodes);
    std::map<Place, std::vector<Node>> outside;
    for (const Node node : nodes)
        if (const Thread* thread = main_thread_of(*job_.at(node)); thread != nullptr && !thread->call)
            outside[judgement_.places.of(*thread)].push_back(node);
    for (const auto& [place, there] : outside | std::views::take(most_places))
        lines_.push_back(fmt::format("{} {} outside MPI{}", rank_phrase(job_, there), agreeing(there, "is", "are"),
                                     place_outside_mpi(job_, *job_.at(there.front()), place)));
}

void WaitLines::add(const Groups& groups) {
    constexpr size_t most_places = 4;
    constexpr std::pair<const char*, const char*> verbs[] = {
        {"is in", "are in"}, {"waits in", "wait in"}, {"polls with", "poll with"}};
    // The odd ones out come first.
    std::vector<std::pair<Line, std::vector<Node>>> sorted(groups.begin(), groups.end());
    std::ranges::stable_sort(sorted, {}, [](const auto& group) { return group.second.size(); });
    const size_t left_out = drop_middle(sorted, most_places);
    for (const auto& [line, nodes] : sorted) {
        const std::string who = rank_phrase(job_, nodes);
        const auto [singular, plural] = verbs[static_cast<size_t>(line.verb)];
        const std::string start = fmt::format("{} {} {}", who, agreeing(nodes, singular, plural), line.call);
        lines_.push_back(line.is_at_nap
                             ? fmt::format("{}{}, between sleeps{}", start, line.what_for,
                                           place_outside_mpi(job_, *job_.at(nodes.front()), {line.place.points}))
                             : start + place_after_call(line.place) + line.what_for);
        if (!line.place.circumstances.empty() && !line.is_at_nap)
            lines_.push_back(fmt::format("{} {} {}", who, agreeing(nodes, "is", "are"),
                                         circumstances_text(job_, *job_.at(nodes.front()), line.place)));
    }
    if (left_out > 0)
        lines_.push_back(fmt::format("others are in that call at {}", counted(left_out, "more place")));
}

}  // namespace mqdump
