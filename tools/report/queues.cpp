// The table of operations, folded until it fits a screen.

#include <functional>
#include <set>

#include "base/error.hpp"
#include "report/report.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

constexpr size_t most_rows = 24;
constexpr size_t most_culprits = 4;

struct Entry {
    const Rank* rank;
    const Operation* operation;
};

/// A flood is made of such neighbours, and what holds for one need not be worked out for the next.
bool differ_only_in_contents(const Entry& a, const Entry& b) {
    const auto rest_of = [](const Operation& each) {
        return std::tie(each.communicator, each.queue, each.state, each.flags, each.peer, each.world_peer, each.step);
    };
    return a.rank == b.rank && rest_of(*a.operation) == rest_of(*b.operation);
}

/// Each step lets operations that differ in one more way share a row.
enum class Fold { repeats, tags, peers, ranks, communicators };

std::string values_text(std::vector<int32_t> values, const std::function<std::string(std::vector<int32_t>)>& list) {
    const bool has_any = std::erase(values, any) > 0;
    const bool has_unknown = std::erase(values, unknown) > 0;
    std::vector<std::string> parts;
    if (!values.empty())
        parts.push_back(list(std::move(values)));
    if (has_any)
        parts.emplace_back("any");
    if (has_unknown)
        parts.emplace_back("?");
    return fmt::format("{}", fmt::join(parts, ","));
}

std::string sizes_text(std::span<const Entry> entries) {
    const auto [low, high] = std::minmax_element(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
        return a.operation->bytes < b.operation->bytes;
    });
    const Operation& first = *entries.front().operation;
    if (low->operation->bytes != high->operation->bytes)
        return size_text(low->operation->bytes) + " to " + size_text(high->operation->bytes);
    const bool has_type =
        first.count >= 0 && !first.datatype.empty() && std::ranges::all_of(entries, [&](const Entry& entry) {
            return entry.operation->datatype == first.datatype && entry.operation->count == first.count;
        });
    return size_text(first.bytes) +
           (has_type ? fmt::format(" ({} x {})", first.count, printable(first.datatype.text())) : "");
}

/// What name_of() goes by.
std::pair<std::string_view, uint64_t> label_of(const Communicator& comm) {
    return {comm.name, comm.name.empty() ? comm.id : 0};
}

/// Peers are world ranks, like every other rank in the report.
Row row_for(const Job& job, std::span<const Entry> entries) {
    std::vector<Node> ranks;
    std::vector<int32_t> peers;
    std::vector<int32_t> tags;
    std::set<std::pair<std::string_view, uint64_t>> names;
    const Entry& first = entries.front();
    bool same_remarks = true;
    for (const Entry* before = nullptr; const Entry& entry : entries) {
        const auto& [rank, operation] = entry;
        if (tags.empty() || tags.back() != operation->tag)
            tags.push_back(operation->tag);
        if (const Entry* other = std::exchange(before, &entry);
            other != nullptr && differ_only_in_contents(*other, entry))
            continue;
        ranks.push_back(job.node_of(*rank));
        peers.push_back(operation->peer == any
                            ? any
                            : job.peer_node(*rank, *operation)
                                  .value_or(operation->world_peer >= 0 && operation->world_peer < job.size()
                                                ? operation->world_peer
                                                : unknown));
        names.insert(label_of(rank->owner_of(*operation)));
        same_remarks &= std::tie(operation->flags, operation->state, operation->step) ==
                        std::tie(first.operation->flags, first.operation->state, first.operation->step);
    }
    std::string peer_text =
        values_text(peers, [&](const std::vector<Node>& nodes) { return rank_list(job, nodes, 3); });
    if (entries.size() == 1 && peers.front() == unknown && first.operation->peer >= 0)
        peer_text = fmt::format("? ({} there)", first.operation->peer);
    return {
        rank_list(job, ranks, 3),
        names.size() == 1 ? name_of(first.rank->owner_of(*first.operation))
                          : fmt::format("({} communicators)", names.size()),
        queue_name(*first.operation),
        peer_text,
        first.operation->is_collective()
            ? "-"
            : values_text(std::move(tags), [](std::vector<int32_t> values) { return ranges(std::move(values), 3); }),
        sizes_text(entries),
        entries.size() > 1 ? std::to_string(entries.size()) : "",
        same_remarks ? remarks_on(*first.operation) : ""};
}

/// Groups in order of first appearance, which is matching order. None if there would be more than `limit`.
std::optional<std::vector<std::vector<Entry>>> fold(const std::vector<Entry>& entries, Fold level, size_t limit) {
    using Key =
        std::tuple<const Rank*, std::string_view, uint64_t, Queue, State, bool, int32_t, int32_t, int64_t, uint8_t>;
    std::map<Key, size_t> indices;
    std::vector<std::vector<Entry>> groups;
    size_t index = 0;
    for (const Entry* before = nullptr; const Entry& entry : entries) {
        const Operation& operation = *entry.operation;
        if (const Entry* other = std::exchange(before, &entry);
            other != nullptr && differ_only_in_contents(*other, entry) &&
            (level >= Fold::tags ||
             (other->operation->tag == operation.tag && other->operation->bytes == operation.bytes))) {
            groups[index].push_back(entry);
            continue;
        }
        const Communicator& comm = entry.rank->owner_of(operation);
        const auto below = [&]<class T>(Fold step, T value) { return level < step ? value : T(); };
        const Key key(below(Fold::ranks, entry.rank), below(Fold::communicators, std::string_view(comm.name)),
                      below(Fold::ranks, comm.id), operation.queue,
                      operation.is_unfinished() && level >= Fold::peers ? State::pending : operation.state,
                      operation.is_collective(), below(Fold::peers, operation.peer), below(Fold::tags, operation.tag),
                      below(Fold::tags, operation.bytes), below(Fold::tags, operation.flags));
        index = indices.try_emplace(key, groups.size()).first->second;
        if (index == limit)
            return std::nullopt;
        if (index == groups.size())
            groups.emplace_back();
        groups[index].push_back(entry);
    }
    return groups;
}

/// Returns whether rows had to stand for unlike operations.
bool add_folded(std::vector<Row>& rows, const Job& job, const std::vector<Entry>& entries, size_t limit) {
    for (const Fold level : {Fold::repeats, Fold::tags, Fold::peers, Fold::ranks, Fold::communicators})
        if (const auto groups = fold(entries, level, level == Fold::communicators ? SIZE_MAX : limit)) {
            for (const std::vector<Entry>& group : *groups)
                rows.push_back(row_for(job, group));
            return level != Fold::repeats;
        }
    return true;
}

}  // namespace

std::string render_queues(const Report& report) {
    const Job& job = report.job;
    const auto culprits = !report.style.unfolded && report.diagnosis.culprits().size() <= most_culprits
                              ? report.diagnosis.culprits()
                              : std::span<const Node>();

    // The ranks at fault keep their detail, however many others there are.
    std::vector<Entry> of_culprits;
    std::vector<Entry> of_others;
    bool has_collective_traffic = false;
    bool sees_everything = true;
    for (const Rank& rank : job.ranks()) {
        const Node node = job.node_of(rank);
        if (!report.filter.shows(node))
            continue;
        sees_everything &=
            rank.phase != Phase::unread &&
            std::ranges::all_of(rank.communicators, [](const Communicator& comm) { return comm.incomplete == 0; });
        const bool is_culprit = std::ranges::binary_search(culprits, node);
        for (const Operation& operation : rank.operations)
            if (operation.is_collective() && !report.style.unfolded)
                has_collective_traffic |= report.filter.shows(rank, operation);
            else if (report.filter.shows(rank, operation))
                (is_culprit ? of_culprits : of_others).push_back({&rank, &operation});
    }

    std::vector<Row> rows = {{"Rank", "Communicator", "Queue", "Peer", "Tag", "Size", "Count", "Remarks"}};
    bool folded = false;
    if (report.style.unfolded) {
        for (const Entry& entry : of_others)
            rows.push_back(row_for(job, {&entry, 1}));
    } else {
        folded |= add_folded(rows, job, of_culprits, most_rows / 2);
        folded |= add_folded(rows, job, of_others, most_rows - std::min(rows.size() - 1, most_rows / 2));
    }
    if (rows.size() == 1)
        return !sees_everything         ? "No pending operation was seen, but some queues cannot be seen.\n"
               : has_collective_traffic ? "Only the messages of collectives are pending; --all shows them.\n"
                                        : "No operations are pending.\n";
    return render_table(rows, report.style) +
           (folded ? "Rows are folded; --all, --ranks, --comm and --tag show more.\n" : "");
}

}  // namespace mqdump
