// Ranks that disagree on the root of a collective.

#include "diagnose/ascending.hpp"
#include "diagnose/suspects.hpp"

namespace mqdump {
namespace {

using Culprits = CollectiveMismatch::Culprits;

/// Those in other calls may only have finished their part of this one.
std::optional<Finding> among_those_in_it(const Judgement& judgement, const Wait& suspect) {
    std::vector<const Wait*> roots;
    for (const auto& [key, other] : judgement.waits.instances)
        if (other.root != unknown && other.call == suspect.instance->call &&
            other.comm->id == suspect.instance->comm->id)
            for (const Wait& wait : judgement.waits.of(other.members.front()))
                if (wait.instance == &other && judgement.is_stuck(wait.node))
                    roots.push_back(&wait);
    if (roots.size() < 2)
        return std::nullopt;
    const auto size_of = [](const Wait* wait) { return wait->instance->members.size(); };
    std::ranges::stable_sort(roots, std::greater(), size_of);
    const bool has_majority = size_of(roots[0]) > size_of(roots[1]);
    std::vector<Node> ranks;
    for (const Wait* wait : std::span(roots).subspan(has_majority ? 1 : 0))
        ranks.append_range(wait->instance->members);
    return Finding{
        ascending(std::move(ranks)),
        CollectiveMismatch{summarise(judgement, roots), has_majority ? Culprits::minority : Culprits::everyone}};
}

/// A broadcast or scatter would have taken its own message, had that come from the root that this rank named.
std::optional<Finding> after_others_have_left(const Judgement& judgement, const Wait& suspect) {
    const CollectiveInstance& instance = *suspect.instance;
    if (instance.call != "MPI_Bcast" && !instance.call.starts_with("MPI_Scatter"))
        return std::nullopt;
    std::vector<const Wait*> waits = judgement.waits.fellows_of(suspect);
    std::erase_if(waits, [&](const Wait* wait) {
        const Rank& rank = *judgement.job.at(wait->node);
        return std::ranges::none_of(rank.operations, [&](const Operation& operation) {
            return operation.queue == Queue::unexpected && operation.is_collective() &&
                   instance.call.substr(4) == operation.step.text() && rank.owner_of(operation).id == instance.comm->id;
        });
    });
    if (waits.empty())
        return std::nullopt;
    return Finding{nodes_of(waits), CollectiveMismatch{summarise(judgement, waits), Culprits::other_root}};
}

}  // namespace

std::vector<Finding> find_root_mismatches(const Judgement& judgement, const Suspects& suspects) {
    std::vector<const Wait*> waits = distinct(suspects.on_departed);
    for (const Knot& knot : suspects.knots)
        waits.append_range(knot.pivots);
    for (const auto find : {among_those_in_it, after_others_have_left})
        for (const Wait* wait : waits)
            if (auto finding = wait->instance != nullptr && wait->instance->root != unknown ? find(judgement, *wait)
                                                                                            : std::nullopt)
                return {std::move(*finding)};
    return {};
}

}  // namespace mqdump
