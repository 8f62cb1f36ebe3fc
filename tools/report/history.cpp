// Each thread's last recorded calls. Those that made the same calls at the same places share a table.

#include <ranges>
#include <set>

#include "base/error.hpp"
#include "report/places.hpp"
#include "report/recorded.hpp"
#include "report/report.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

struct Track {
    Node node;
    const Rank* rank;
    std::span<const RecordedCall> calls;
};

/// The values that some tracks have for one argument, such as "0-3" or "any".
std::string numbers_text(const std::set<int32_t>& values) {
    std::vector<std::string> parts;
    for (const int32_t value : std::ranges::subrange(values.begin(), values.lower_bound(0)))
        if (value != unknown)
            parts.push_back(argument_text(value));
    if (values.lower_bound(0) != values.end())
        parts.push_back(ranges({values.lower_bound(0), values.end()}, 3));
    return fmt::format("{}", fmt::join(parts, ","));
}

std::string one_of(const std::set<std::string>& values) {
    return values.size() > 2 ? "(several)" : fmt::format("{}", fmt::join(values, ", "));
}

Row row_of(std::span<const Track> tracks, size_t index) {
    std::set<std::string> scopes;
    std::set<std::string> remarks;
    std::set<int32_t> peers;
    std::set<int32_t> tags;
    std::set<int32_t> sources;
    std::set<int32_t> receive_tags;
    std::set<int64_t> sizes;
    std::set<uint64_t> times;
    for (const auto& [node, rank, calls] : tracks) {
        const RecordedCall& call = calls[index];
        if (call.scope != 0)
            scopes.insert(name_of(*rank, rank->record->scope_with_id(call.scope)));
        peers.insert(call.peer);
        tags.insert(call.tag);
        sources.insert(call.source);
        receive_tags.insert(call.receive_tag);
        if (call.bytes >= 0)
            sizes.insert(call.bytes);
        times.insert(uint64_t{call.repeats} + 1);
        if (call.signature().has('o') || call.signature().has('l') || call.signature().has('N'))
            remarks.insert(call.signature().has('o')   ? operator_text(call.op)
                           : call.signature().has('N') ? counted(static_cast<size_t>(call.count), "request")
                           : call.op != 0              ? "exclusive"
                                                       : "shared");
    }
    const RecordedCall& call = tracks.front().calls[index];
    std::vector<std::string> notes = {one_of(remarks)};
    if (call.signature().has('O'))
        notes.push_back(fmt::format("from {}, tag {}", numbers_text(sources), numbers_text(receive_tags)));
    if (*times.rbegin() > 1)
        notes.push_back(fmt::format("{}{} times", times.size() > 1 ? "up to " : "", *times.rbegin()));
    if (call.is_active())
        notes.emplace_back("has not returned");
    std::erase(notes, "");
    return {std::string(call.signature().name),
            point_text(point_of(tracks.front().rank->record->places[call.place])),
            one_of(scopes),
            numbers_text(peers),
            numbers_text(tags),
            sizes.empty() ? ""
                          : size_text(*sizes.begin()) + (sizes.size() > 1 ? " to " + size_text(*sizes.rbegin()) : ""),
            fmt::format("{}", fmt::join(notes, ", "))};
}

}  // namespace

std::string render_history(const Report& report) {
    constexpr size_t most_tables = 8;
    using Step = std::tuple<record::Function, std::pair<uint64_t, std::string_view>, bool>;
    // By the thread's number in its rank, a rank of its own if nothing is folded, and the calls.
    std::map<std::tuple<size_t, Node, std::vector<Step>>, std::vector<Track>> alike;
    std::vector<Node> unrecorded;
    for (const Rank& rank : report.job.ranks()) {
        const Node node = report.job.node_of(rank);
        if (report.filter.shows(node) && !rank.record)
            unrecorded.push_back(node);
        for (size_t thread = 0; report.filter.shows(node) && rank.record && thread < rank.record->threads.size();
             ++thread) {
            const std::span calls = last_calls(rank.record->threads[thread], report.style);
            std::vector<Step> steps;
            for (const RecordedCall& call : calls)
                steps.emplace_back(call.function, rank.record->place_key(call.place), call.is_active());
            alike[{thread, report.style.unfolded ? node : 0, std::move(steps)}].push_back({node, &rank, calls});
        }
    }

    // The odd ones out come first.
    std::vector<std::pair<size_t, std::span<const Track>>> tables;
    tables.reserve(alike.size());
    for (const auto& [key, tracks] : alike)
        tables.emplace_back(std::get<0>(key), tracks);
    std::ranges::sort(tables, {}, [](const auto& table) {
        return std::tuple(table.second.size(), table.second.front().node, table.first);
    });
    const size_t left_out = report.style.unfolded ? 0 : drop_middle(tables, most_tables);
    std::vector<std::string> parts;
    for (const auto& [thread, tracks] : tables) {
        std::vector<Row> rows = {{"Call", "At", "On", "Peer", "Tag", "Size", "Remarks"}};
        for (size_t index = 0; index < tracks.front().calls.size(); ++index)
            rows.push_back(row_of(tracks, index));
        const auto nodes = std::ranges::to<std::vector>(std::views::transform(tracks, &Track::node));
        parts.push_back(fmt::format("Last calls of {}{}\n{}", rank_phrase(report.job, nodes),
                                    thread > 0 ? fmt::format(", thread {}", thread + 1) : "",
                                    render_table(rows, report.style)));
    }
    if (left_out > 0)
        parts.push_back(fmt::format("{} more histories are left out; --ranks or --all shows them\n", left_out));
    if (!unrecorded.empty())
        parts.push_back(fmt::format("No calls of {} are recorded; start the job with 'mqdump run --record'\n",
                                    rank_phrase(report.job, unrecorded)));
    return fmt::format("{}", fmt::join(parts, "\n"));
}

}  // namespace mqdump
