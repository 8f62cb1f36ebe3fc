// Collectives that a rank has called on the wrong communicator, as the records show it. The call may have returned, so
// nothing else does.

#include <ranges>

#include "diagnose/ascending.hpp"
#include "diagnose/suspects.hpp"

namespace mqdump {
namespace {

struct Member {
    Node node;
    const Record* record;
    const RecordedScope* scope;
};

/// Empty unless all of them have a record of it.
std::vector<Member> members_of(const Job& job, Node one, const RecordedScope& scope) {
    std::vector<Member> members;
    for (const Group* group : {&scope.group, &scope.remote_group})
        for (int32_t index = 0; index < group->size(); ++index) {
            const Node node = job.world_of(*job.at(one)).first + group->at(index);
            const Record* record = node >= 0 && node < job.size() ? whole_record(job.at(node)) : nullptr;
            const RecordedScope* theirs = record != nullptr ? record->scope_with_identity(scope.identity) : nullptr;
            if (theirs == nullptr)
                return {};
            members.push_back({node, record, theirs});
        }
    return members;
}

/// The scope's id and the order of each collective that a call is in or waits for.
std::vector<std::pair<uint32_t, uint64_t>> collectives_of(const Record& record, const RecordedCall& call) {
    if (call.signature().is_collective())
        return {{call.scope, call.order}};
    std::vector<std::pair<uint32_t, uint64_t>> awaited;
    for (const RecordedRequest& request : record.requests)
        if (record::signature_of(request.function).is_collective() &&
            std::ranges::contains(call.awaited, request.handle))
            awaited.emplace_back(request.scope, request.order);
    return awaited;
}

bool is_alike(const RecordedCollective& a, const RecordedCollective& b) {
    const auto agree = [](auto first, auto second) { return first == second || first == unknown || second == unknown; };
    return a.function == b.function && a.op == b.op && agree(a.root, b.root) && agree(a.bytes, b.bytes);
}

/// Whether this line has been used on this communicator before, as it is in each turn of a loop.
bool is_usual(const Record& record, const RecordedScope& scope, uint64_t order) {
    const RecordedCollective& call = *record.collective(scope, order);
    return std::ranges::any_of(std::views::iota(scope.first_logged(), order), [&](uint64_t earlier) {
        const RecordedCollective& other = *record.collective(scope, earlier);
        return is_alike(other, call) && record.place_key(other.place) == record.place_key(call.place);
    });
}

using PlaceKey = std::pair<uint64_t, std::string_view>;

/// `present` are those that have made the awaited call, ascending, and all at `place`.
std::optional<Finding> lone_call_of(const Job& job, const Member& absent, const RecordedCollective& awaited,
                                    PlaceKey place, const std::vector<Node>& present) {
    for (const RecordedScope& scope : absent.record->scopes) {
        if (&scope == absent.scope || scope.kind != record::ScopeKind::communicator || scope.collectives == 0)
            continue;
        std::vector<Member> others = members_of(job, absent.node, scope);
        std::erase_if(others, [&](const Member& member) { return member.node == absent.node; });
        uint64_t order = 0;
        size_t elsewhere = 0;
        for (const Member& other : others) {
            order = std::max(order, other.scope->collectives);
            elsewhere += std::ranges::binary_search(present, other.node) ? 1 : 0;
        }
        // If the others have made neither call, this one may only be early.
        const RecordedCollective* call = absent.record->collective(scope, order);
        if (call == nullptr || !is_alike(*call, awaited) || elsewhere == 0 || 2 * elsewhere < others.size() ||
            absent.record->place_key(call->place) != place || is_usual(*absent.record, scope, order))
            continue;
        std::vector<Node> ranks = {absent.node};
        // One against one, either may be wrong.
        if (present.size() == 1 || others.size() == 1)
            ranks.push_back(present.size() == 1 ? present.front() : others.front().node);
        return Finding{ascending(std::move(ranks)), MisplacedCollective{absent.node, &scope, call}};
    }
    return std::nullopt;
}

std::optional<Finding> explain(const Judgement& judgement, const Wait& wait) {
    const Job& job = judgement.job;
    const Record* record = whole_record(job.at(wait.node));
    const RecordedCall* call = record != nullptr ? record->call_of(*wait.thread) : nullptr;
    if (call == nullptr)
        return std::nullopt;
    for (const auto& [id, order] : collectives_of(*record, *call)) {
        const RecordedScope* scope = record->scope_with_id(id);
        const RecordedCollective* awaited = scope != nullptr ? record->collective(*scope, order) : nullptr;
        if (awaited == nullptr)
            continue;
        std::vector<Node> present;
        std::vector<Member> absent;
        std::set<PlaceKey> places;
        for (const Member& member : members_of(job, wait.node, *scope)) {
            member.scope->collectives > order ? present.push_back(member.node) : absent.push_back(member);
            if (const RecordedCollective* theirs = member.record->collective(*member.scope, order))
                places.insert(member.record->place_key(theirs->place));
        }
        if (absent.size() > present.size() || places.size() != 1)
            continue;
        std::ranges::sort(present);
        // Each takes a pass over the members of all its communicators.
        constexpr size_t most_tried = 4;
        for (const Member& member : absent | std::views::take(most_tried))
            if (auto finding = lone_call_of(job, member, *awaited, *places.begin(), present)) {
                std::get<MisplacedCollective>(finding->facts).waits = summarise(judgement, {&wait});
                return finding;
            }
    }
    return std::nullopt;
}

}  // namespace

std::vector<Finding> find_misplaced_collectives(const Judgement& judgement, const Suspects& suspects) {
    constexpr size_t most_tried = 16;
    std::vector<const Wait*> waits = distinct(suspects.on_departed);
    for (const Knot& knot : suspects.knots)
        waits.append_range(knot.pivots);
    std::vector<Finding> findings;
    for (const Wait* wait : waits | std::views::take(most_tried))
        if (auto finding = explain(judgement, *wait);
            finding && (findings.empty() || finding->ranks.size() < findings.front().ranks.size()))
            findings = {std::move(*finding)};
    return findings;
}

}  // namespace mqdump
