#include "diagnose/verdict.hpp"

#include <array>

#include "diagnose/ascending.hpp"

namespace mqdump {
namespace {

using States = std::initializer_list<RankState>;

template <class Wanted>
std::vector<Node> nodes_where(const Job& job, Wanted wanted) {
    std::vector<Node> nodes;
    for (Node node = 0; node < job.size(); ++node)
        if (wanted(node))
            nodes.push_back(node);
    return nodes;
}

/// Narrows the stuck vertices to those that stay stuck when every rank in doubt is taken to act. If no rank is left, it
/// keeps them, and notes the doubts.
Verdict prove(Judgement& judgement) {
    const Job& job = judgement.job;
    std::map<Doubt, std::vector<Node>> unless;
    std::vector<Vertex> in_doubt;
    for (const Rank& rank : job.ranks()) {
        const Node node = job.node_of(rank);
        if (!judgement.never_proceeds(node) || rank.phase == Phase::gone)
            continue;
        std::vector<Doubt> doubts = doubts_about(rank, judgement.evidence.of(node), judgement.waits.in_transit);
        if (judgement.waits.inferred.contains(node))
            doubts.push_back(Doubt::inferred_wait);
        for (const Doubt doubt : doubts) {
            unless[doubt].push_back(node);
            in_doubt.push_back(node);
        }
    }
    for (const auto& [node, vertex] : judgement.waits.unproved) {
        in_doubt.push_back(vertex);
        if (judgement.evidence.was_watched() && judgement.never_proceeds(vertex) && judgement.is_stuck(node))
            unless[Doubt::hidden_progress].push_back(node);
    }
    if (const auto hidden = unless.find(Doubt::hidden_progress); hidden != unless.end())
        hidden->second = ascending(std::move(hidden->second));
    std::vector<bool> stuck = judgement.waits.graph.stuck(in_doubt);
    for (Node node = 0; node < job.size(); ++node)
        if (stuck[static_cast<size_t>(node)] && judgement.is_stuck(node)) {
            judgement.stuck = std::move(stuck);
            return Verdict::deadlock;
        }
    judgement.unless = std::move(unless);
    return Verdict::likely_deadlock;
}

/// The ranks that wait for something that can still happen, and the ranks that those waits lead to.
class OpenWaits {
public:
    explicit OpenWaits(const Judgement& judgement)
        : judgement_(judgement), waiting_(nodes_where(judgement.job, [&](Node node) { return is_waiting(node); })),
          is_awaited_(judgement.waits.graph.reached_from(waiting_)) {}

    std::vector<Node> stragglers() const {
        // A stopped rank holds up a job sooner or later, and those who poll for it show no wait.
        if (std::vector<Node> stopped = all_in({RankState::stopped}); !stopped.empty() || judgement_.is_deadlock())
            return stopped;
        const std::vector<Node> busy = awaited_in({RankState::starting, RankState::computing});
        return !busy.empty() ? busy : awaited_in({RankState::polling, RankState::starved});
    }

    /// For a job in which no rank is stuck.
    Verdict verdict() const {
        if (!judgement_.stragglers.empty())
            return Verdict::waiting;
        if (awaited_in({RankState::moving}).empty() && depends_on_the_unseen())
            return Verdict::undecided;
        return waiting_.empty() ? Verdict::running : Verdict::waiting;
    }

private:
    bool is_waiting(Node node) const {
        const Waits& waits = judgement_.waits;
        const auto& edges = waits.graph.edges(node);
        // MPI_Finalize waits for the other ranks, unless they have all got there.
        if (waits.state_of(node) == RankState::finalizing)
            return !edges.empty() && !waits.graph.edges(edges.front().to).empty();
        return !judgement_.is_stuck(node) && !edges.empty();
    }

    bool depends_on_the_unseen() const {
        if (!awaited_in({RankState::unread}).empty())
            return true;
        if (!all_in({RankState::computing, RankState::moving}).empty())
            return false;
        return (waiting_.empty() && !all_in({RankState::unread}).empty()) ||
               std::ranges::any_of(judgement_.waits.waits,
                                   [&](const Wait& wait) { return judgement_.is_opaque(wait); });
    }

    std::vector<Node> all_in(States states) const {
        return nodes_where(judgement_.job,
                           [&](Node node) { return std::ranges::contains(states, judgement_.waits.state_of(node)); });
    }

    std::vector<Node> awaited_in(States states) const {
        std::vector<Node> nodes = all_in(states);
        std::erase_if(nodes, [&](Node node) { return !is_awaited_[static_cast<size_t>(node)]; });
        return nodes;
    }

    const Judgement& judgement_;
    std::vector<Node> waiting_;
    std::vector<bool> is_awaited_;  ///< by vertex
};

}  // namespace

const char* name_of(Verdict verdict) {
    constexpr std::array names = {"deadlock", "likely_deadlock", "waiting", "running", "unknown"};
    return names[static_cast<size_t>(verdict)];
}

Judgement::Judgement(const Job& judged, Evidence watched)
    : job(judged), evidence(watched.was_watched() ? std::move(watched) : Evidence::of_records(job)),
      waits(job, evidence), stuck(waits.graph.stuck()) {
    if (std::ranges::any_of(waits.waits, [&](const Wait& wait) { return is_stuck(wait.node); }))
        verdict = prove(*this);
    const OpenWaits open_waits(*this);
    stragglers = open_waits.stragglers();
    if (!is_deadlock())
        verdict = open_waits.verdict();
}

const Thread* Judgement::thread_of(Node node) const {
    const std::vector<Poller>& pollers = evidence.of(node).pollers;
    const Thread* thread = main_thread_of(*job.at(node));
    return pollers.empty() || (thread != nullptr && thread->call && !evidence.of(node).is_poller(*thread))
               ? thread
               : &pollers.front().thread;
}

bool Judgement::is_opaque(const Wait& wait) const {
    return evidence.was_watched() && !waits.is_rank(wait.vertex) && waits.graph.edges(wait.vertex).empty();
}

}  // namespace mqdump
