#include "diagnose/partings.hpp"

#include <ranges>

#include "diagnose/ascending.hpp"

namespace mqdump {
namespace {

using Aspect = Parting::Aspect;

struct Member {
    Node node;
    const Record* record;
    const RecordedScope* scope;

    const RecordedCollective* at(uint64_t order) const { return record->collective(*scope, order); }
    auto place_at(uint64_t order) const { return record->place_key(at(order)->place); }
    /// That of the collectives before this one, which must be in the log or follow it.
    uint64_t digest_before(uint64_t order) const {
        uint64_t digest = scope->digest;
        for (uint64_t later = order; later < scope->collectives; ++later)
            digest -=
                record::Collective{.root = at(later)->root, .function = at(later)->function, .op = at(later)->op}.term(
                    later);
        return digest;
    }
};

std::optional<Aspect> difference(const RecordedCollective& a, const RecordedCollective& b) {
    if (a.function != b.function)
        return Aspect::call;
    if (a.root != b.root || a.op != b.op)
        return a.root != b.root ? Aspect::root : Aspect::op;
    return a.bytes != b.bytes && a.bytes != unknown && b.bytes != unknown ? std::optional(Aspect::size) : std::nullopt;
}

/// The logs of one scope's members.
class Comparison {
public:
    explicit Comparison(std::vector<Member> members) : members_(std::move(members)) {
        for (const Member& member : members_) {
            first_ = std::max(first_, member.scope->first_logged());
            common_end_ = std::min(common_end_, member.scope->collectives);
            end_ = std::max(end_, member.scope->collectives);
        }
    }

    std::optional<Parting> find() const {
        const auto digest_of = [&](const Member& member) { return member.digest_before(first_); };
        if (first_ > 0 && first_ <= common_end_)
            if (Parting early = part(first_, Aspect::forgotten, digest_of); early.sides.size() > 1)
                return early;
        const std::optional<Parting> plain = find_plain();
        // The places of a correct program differ too, so they count only where something else is wrong.
        std::optional<Parting> shifted =
            plain || common_end_ != end_ || has_member_in_call() ? find_shift(plain) : std::nullopt;
        return shifted ? shifted : plain;
    }

private:
    /// Sorts those who have that collective by a property.
    template <class Property>
    Parting part(uint64_t order, Aspect aspect, Property property) const {
        const bool is_kept = aspect != Aspect::forgotten;
        std::map<std::invoke_result_t<Property, const Member&>, Parting::Side> sides;
        for (const Member& member : members_)
            if (!is_kept || member.at(order) != nullptr)
                sides
                    .try_emplace(property(member), std::vector<Node>(), member.record,
                                 is_kept ? member.at(order) : nullptr)
                    .first->second.nodes.push_back(member.node);
        Parting parting{members_.front().node, members_.front().scope, order, aspect,
                        std::ranges::to<std::vector>(std::views::values(sides))};
        std::ranges::sort(parting.sides, {},
                          [](const Parting::Side& side) { return std::pair(side.nodes.size(), side.nodes.front()); });
        return parting;
    }

    Parting part_by_call(uint64_t order, Aspect aspect) const {
        return part(order, aspect, [&](const Member& member) {
            const RecordedCollective& call = *member.at(order);
            return std::tuple(call.function, call.root, call.op, aspect == Aspect::size ? call.bytes : 0);
        });
    }

    std::optional<Parting> find_plain() const {
        for (uint64_t order = first_; order < end_; ++order) {
            const RecordedCollective* first = nullptr;
            std::optional<Aspect> aspect;
            for (const Member& member : members_)
                if (const RecordedCollective* call = member.at(order)) {
                    first = first != nullptr && (first->bytes != unknown || difference(*first, *call)) ? first : call;
                    if (const auto found = difference(*first, *call))
                        aspect = std::min(*found, aspect.value_or(*found));
                }
            if (aspect)
                return part_by_call(order, *aspect);
        }
        return std::nullopt;
    }

    bool has_member_in_call() const {
        return std::ranges::any_of(members_, [](const Member& member) {
            return std::ranges::any_of(member.record->threads, [&](const RecordedThread& thread) {
                const RecordedCall* call = thread.active_call();
                return call != nullptr && call->scope == member.scope->id && call->signature().is_collective();
            });
        });
    }

    Parting part_by_place(uint64_t order) const {
        return part(order, Aspect::place, [&](const Member& member) { return member.place_at(order); });
    }

    const Member& member(Node node) const { return *std::ranges::find(members_, node, &Member::node); }

    /// After a skipped call, a rank makes each call that the others make one step later.
    std::optional<Parting> find_shift(const std::optional<Parting>& plain) const {
        // Each trial takes a pass over the members.
        constexpr uint64_t longest_loop = 256;
        std::optional<Parting> last = plain;
        for (uint64_t order = common_end_; !last && order > first_ && common_end_ - order < longest_loop;)
            if (Parting trial = part_by_place(--order); trial.sides.size() > 1)
                last = std::move(trial);
        if (!last || last->sides.size() != 2)
            return std::nullopt;
        const Member& odd = member(last->sides.front().nodes.front());
        const Member& usual = member(last->sides.back().nodes.front());
        std::optional<uint64_t> start;
        int shift = 0;
        for (const auto& [ahead, behind, sign] : {std::tuple(&odd, &usual, 1), {&usual, &odd, -1}})
            if (const auto found = start_of_shift(*ahead, *behind, plain.has_value()); found && *found <= last->order) {
                shift = !start || *found < *start ? sign : *found == *start ? 0 : shift;
                start = std::min(*found, start.value_or(*found));
            }
        if (!start)
            return std::nullopt;
        Parting parting = plain && plain->order == *start ? *plain : part_by_place(*start);
        parting.shift = shift;
        return parting.sides.size() == 2 && parting.sides.front().nodes == last->sides.front().nodes
                   ? std::optional(parting)
                   : std::nullopt;
    }

    /// The collective that `ahead` has left out, if from then on it has made the calls of `behind` one step earlier.
    std::optional<uint64_t> start_of_shift(const Member& ahead, const Member& behind, bool is_known_to_differ) const {
        const auto is_same = [&](uint64_t order, uint64_t theirs) {
            return ahead.place_at(order) == behind.place_at(theirs) &&
                   !difference(*ahead.at(order), *behind.at(theirs));
        };
        const uint64_t end = std::min(ahead.scope->collectives, std::max<uint64_t>(behind.scope->collectives, 1) - 1);
        uint64_t start = end;
        while (start > first_ && is_same(start - 1, start))
            --start;
        // Two ranks that take turns as root have been a step apart from the beginning.
        const bool was_in_step = start > first_ ? is_same(start - 1, start - 1) : is_known_to_differ && first_ == 0;
        while (start < end && is_same(start, start))
            ++start;
        return was_in_step && start + (is_known_to_differ ? 0 : 1) < end ? std::optional(start) : std::nullopt;
    }

    std::vector<Member> members_;
    uint64_t first_ = 0;  ///< from here on, every log has all of its member's collectives
    uint64_t common_end_ = UINT64_MAX;
    uint64_t end_ = 0;
};

}  // namespace

std::vector<Node> Parting::odd_ranks() const {
    const bool has_majority = sides.back().nodes.size() > sides[sides.size() - 2].nodes.size();
    std::vector<Node> nodes;
    for (const Side& side : std::span(sides).first(sides.size() - (has_majority ? 1 : 0)))
        nodes.append_range(side.nodes);
    return ascending(std::move(nodes));
}

Partings find_partings(const Job& job) {
    std::map<Partings::key_type, std::vector<Member>> scopes;
    for (const Rank& rank : job.ranks())
        if (const Record* record = whole_record(&rank))
            for (const RecordedScope& scope : record->scopes)
                if (scope.identity != 0)
                    scopes[{rank.world, scope.identity}].push_back({job.node_of(rank), record, &scope});
    Partings partings;
    for (auto& [key, members] : scopes)
        if (auto parting = members.size() > 1 ? Comparison(std::move(members)).find() : std::nullopt)
            partings.emplace(key, std::move(*parting));
    return partings;
}

}  // namespace mqdump
