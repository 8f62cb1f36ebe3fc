// The table of where the ranks are and whom they wait for, folded until it fits a screen.

#include "base/error.hpp"
#include "report/places.hpp"
#include "report/position.hpp"
#include "report/report.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

constexpr size_t most_rows = 16;

struct Line {
    std::vector<Node> nodes;
    const Position* position;
    std::string waiting_for;
};

std::string waiting_for(const Report& report, const std::vector<Node>& nodes) {
    if (report.diagnosis.waits.state_of(nodes.front()) == RankState::finalizing)
        return "";
    const Awaited awaited = report.diagnosis.waits.awaited_by(nodes);
    return awaited.ranks.empty() ? "" : (awaited.any_of ? "any of " : "") + rank_phrase(report.job, awaited.ranks);
}

/// Ranks at one position share a line, unless they are few or are the cause, and wait for different ranks. Long lists
/// of those are abridged, so it is their text that is compared: two lines must not read the same.
std::map<std::string, std::vector<Node>> split_by_wait(const Report& report, const std::vector<Node>& nodes,
                                                       std::span<const Node> culprits) {
    const bool are_few = nodes.size() <= (report.style.unfolded ? 1024 : 4);
    std::map<std::string, std::vector<Node>> by_wait;
    std::vector<Node> rest;
    for (const Node node : nodes)
        (are_few || std::ranges::binary_search(culprits, node) ? by_wait[waiting_for(report, {node})] : rest)
            .push_back(node);
    if (!rest.empty()) {
        std::vector<Node>& same = by_wait[waiting_for(report, rest)];
        same.append_range(rest);
    }
    return by_wait;
}

}  // namespace

std::pair<std::vector<Row>, size_t> position_rows(const Report& report) {
    const Job& job = report.job;
    const Diagnosis& diagnosis = report.diagnosis;
    const auto culprits = diagnosis.culprits().size() <= most_rows / 2 ? diagnosis.culprits() : std::span<const Node>();

    std::map<Position, std::vector<Node>> positions;
    for (const Rank& rank : job.ranks())
        if (const Node node = job.node_of(rank); report.filter.shows(node))
            positions[position_of(diagnosis, node)].push_back(node);
    std::vector<Line> lines;
    for (const auto& [position, nodes] : positions)
        for (auto& [wait, who] : split_by_wait(report, nodes, culprits))
            lines.push_back({ascending(std::move(who)), &position, wait});
    std::ranges::sort(lines, {}, [&](const Line& line) {
        return std::tuple(!std::ranges::binary_search(culprits, line.nodes.front()), line.nodes.size(),
                          line.nodes.front());
    });

    // The largest groups, which come last, say most about the job.
    const size_t left_out = report.style.unfolded ? 0 : drop_middle(lines, most_rows);
    // The first finding has told what its own ranks are doing.
    std::vector<Row> rows = {
        {"Ranks", diagnosis.is_deadlock() ? "Blocked in" : "Now in", "At", "Waiting for", "Doing"}};
    for (const auto& [nodes, position, wait] : lines)
        rows.push_back({rank_list(job, nodes, report.style.unfolded ? SIZE_MAX : usual_range_count),
                        activity_text(*position), position->place ? place_text(*position->place) : "", wait,
                        position->place && !std::ranges::binary_search(culprits, nodes.front())
                            ? circumstances_text(job, *job.at(nodes.front()), *position->place)
                            : ""});
    return {std::move(rows), left_out};
}

std::string render_positions(const Report& report) {
    const auto [rows, left_out] = position_rows(report);
    return render_table(rows, report.style) +
           (left_out > 0 ? fmt::format("and {} more rows; --all shows them\n", left_out) : "");
}

}  // namespace mqdump
