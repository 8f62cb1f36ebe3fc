#include "diagnose/waits.hpp"

#include "diagnose/ascending.hpp"
#include "diagnose/wait_builder.hpp"

namespace mqdump {

namespace {

/// Follows the graph to the ranks that it leads to, and on through those that are in the same collectives.
Awaited follow(const Waits& waits, const std::vector<const Wait*>& starts, std::vector<Vertex> pending) {
    std::set<const CollectiveInstance*> own;
    for (const Wait* wait : starts)
        own.insert(wait->instance);
    own.erase(nullptr);
    Awaited awaited;
    std::vector<Node> fellows;
    std::set<Vertex> seen;
    const auto reach = [&](Vertex vertex) {
        if (!waits.is_rank(vertex))
            return pending.push_back(vertex);
        const std::span<const Wait> theirs = waits.of(vertex);
        const auto same = std::ranges::find_if(theirs, [&](const Wait& wait) { return own.contains(wait.instance); });
        (same != theirs.end() ? fellows : awaited.ranks).push_back(vertex);
        if (same != theirs.end())
            pending.push_back(same->vertex);
    };
    while (!pending.empty()) {
        const Vertex vertex = pending.back();
        pending.pop_back();
        size_t choices = 0;
        for (const auto& [to, link] : waits.graph.edges(vertex)) {
            choices += link != WaitGraph::Link::escape ? 1 : 0;
            if (link != WaitGraph::Link::escape && seen.insert(to).second)
                reach(to);
        }
        awaited.any_of |= choices > 1 && waits.graph.rule(vertex) == WaitGraph::Rule::one;
    }
    awaited.ranks = ascending(std::move(awaited.ranks.empty() ? fellows : awaited.ranks));
    // A wildcard could be matched by the rank itself, but not while it waits.
    if (awaited.any_of && awaited.ranks.size() > 1 && !starts.empty() && starts.front()->node == starts.back()->node)
        std::erase(awaited.ranks, starts.front()->node);
    awaited.any_of &= awaited.ranks.size() > 1;
    return awaited;
}

}  // namespace

Waits::Waits(const Job& job, const Evidence& evidence) : partings(find_partings(job)) {
    for (Node node = 0; node < job.size(); ++node) {
        const Observation& observation = evidence.of(node);
        const RankState state = mqdump::state_of(job.at(node), observation);
        states.push_back(state);
        graph.add(can_act(state) ? WaitGraph::Rule::free : WaitGraph::Rule::one);
        if (state != RankState::blocked)
            continue;
        for (const Thread& thread : job.at(node)->threads)
            if (thread.call && !observation.is_poller(thread))
                waits.push_back({node, &thread, &*thread.call, evidence.was_watched() || thread.is_waiting});
        for (const Poller& poller : observation.pollers)
            for (const Call& poll : poller.polls)
                waits.push_back({node, &poller.thread, &poll, true});
    }
    for (const Wait& wait : waits)
        tags.insert(wait.call->arguments.tag.value_or(any));
    for (const Rank& rank : job.ranks())
        for (const Operation& operation : rank.operations)
            if (operation.queue != Queue::unexpected)
                tags.insert(operation.tag);
    WaitBuilder(job, evidence, *this).build();
}

std::span<const Wait> Waits::of(Node node) const {
    return std::ranges::equal_range(waits, node, {}, &Wait::node);
}

std::vector<const Wait*> Waits::fellows_of(const Wait& wait) const {
    if (wait.instance == nullptr)
        return {&wait};
    std::vector<const Wait*> fellows;
    for (const Node member : wait.instance->members)
        for (const Wait& theirs : of(member))
            if (theirs.instance == wait.instance)
                fellows.push_back(&theirs);
    return fellows;
}

Awaited Waits::awaited_by(const std::vector<Node>& nodes) const {
    std::vector<const Wait*> starts;
    for (const Node node : nodes)
        for (const Wait& wait : of(node))
            starts.push_back(&wait);
    return follow(*this, starts, nodes);
}

Awaited Waits::awaited_by(const Wait& wait) const {
    const std::vector<const Wait*> starts = fellows_of(wait);
    std::vector<Vertex> vertices(starts.size());
    std::ranges::transform(starts, vertices.begin(), &Wait::vertex);
    // A receive's own vertex is the rank that it waits for.
    return wait.instance == nullptr && is_rank(wait.vertex) ? Awaited{{wait.vertex}}
                                                            : follow(*this, starts, std::move(vertices));
}

}  // namespace mqdump
