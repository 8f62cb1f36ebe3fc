#include "report/graph.hpp"

#include <set>

#include "base/error.hpp"
#include "report/position.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

constexpr size_t most_single_culprits = 12;
constexpr Node largest_unfolded_job = 6;
constexpr size_t most_boxes = 40;
constexpr size_t most_arrows = 160;

using BoxNumber = size_t;

/// What the ranks in one box have in common.
struct BoxKey {
    bool is_culprit;
    std::optional<Node> single_rank{};   ///< set if the box is for that rank alone
    std::optional<Position> position{};  ///< none in the box for all those that got no other

    auto operator<=>(const BoxKey&) const = default;
};

struct Box : BoxKey {
    std::vector<Node> nodes{};
};

class Folder {
public:
    Folder(const Report& report, Graph& graph)
        : report_(report), job_(report.job), graph_(graph), box_of_(static_cast<size_t>(job_.size())) {
        // The culprits get their boxes first, before those run out.
        const std::span culprits = report.diagnosis.culprits();
        for (const Node node : culprits)
            put_in_box(node,
                       {.is_culprit = true,
                        .single_rank = culprits.size() <= most_single_culprits ? std::optional(node) : std::nullopt});
        for (Node node = 0; node < job_.size(); ++node)
            if (!std::ranges::binary_search(culprits, node))
                put_in_box(node,
                           {.is_culprit = false,
                            .single_rank = job_.size() <= largest_unfolded_job ? std::optional(node) : std::nullopt});
    }

    void draw() {
        add_waits();
        add_messages();
        for (const Box& box : boxes_)
            graph_.boxes.push_back({label_of(box), box.is_culprit, box.nodes});
    }

private:
    void put_in_box(Node node, BoxKey key) {
        if (!report_.filter.shows(node))
            return;
        key.position = position_of(report_.diagnosis, node);
        if (boxes_.size() >= most_boxes && !numbers_.contains(key))
            key = {key.is_culprit};
        const auto [entry, is_new] = numbers_.try_emplace(key, boxes_.size());
        if (is_new)
            boxes_.push_back({std::move(key)});
        boxes_[entry->second].nodes.push_back(node);
        box_of_[static_cast<size_t>(node)] = entry->second;
    }

    std::string label_of(const Box& box) const {
        // A long list would make the box wide, and so the whole picture small.
        constexpr size_t most_ranges = 3;
        std::string list = rank_list(job_, box.nodes, most_ranges);
        for (size_t at = list.find(" ("); at != std::string::npos; at = list.find(" (", at))
            list[at] = '\n';
        return fmt::format("{} {}\n{}", box.nodes.size() == 1 ? "rank" : "ranks", list,
                           box.position ? position_text(*box.position, "\n") : "(other places)");
    }

    void add_arrow(Graph::Arrow arrow) {
        if (graph_.arrows.size() < most_arrows)
            graph_.arrows.push_back(std::move(arrow));
        else
            ++graph_.arrows_left_out;
    }

    void add_waits() {
        for (BoxNumber from = 0; from < boxes_.size(); ++from) {
            const Box& box = boxes_[from];
            if (report_.diagnosis.waits.state_of(box.nodes.front()) == RankState::finalizing)
                continue;
            const Awaited awaited = report_.diagnosis.waits.awaited_by(box.nodes);
            std::set<BoxNumber> targets;
            for (const Node node : awaited.ranks)
                if (const auto target = box_of_[static_cast<size_t>(node)])
                    targets.insert(*target);
            for (const BoxNumber to : targets)
                add_arrow({from, to, awaited.any_of ? "waits for any" : "waits for", false});
        }
    }

    void add_messages() {
        std::map<std::pair<BoxNumber, BoxNumber>, std::vector<int32_t>> tags;
        for (const Rank& rank : job_.ranks())
            for (const Operation& operation : rank.operations) {
                const auto peer = job_.peer_node(rank, operation);
                if (!peer || operation.queue != Queue::unexpected || !operation.is_queued() ||
                    !report_.filter.shows(rank, operation))
                    continue;
                const auto from = box_of_[static_cast<size_t>(*peer)];
                const auto to = box_of_[static_cast<size_t>(job_.node_of(rank))];
                if (from && to)
                    tags[{*from, *to}].push_back(operation.tag);
            }
        for (const auto& [route, values] : tags)
            add_arrow({route.first, route.second,
                       fmt::format("{} unreceived, tag {}", values.size(), ranges(values, 2)), true});
    }

    const Report& report_;
    const Job& job_;
    Graph& graph_;
    std::vector<Box> boxes_;
    std::map<BoxKey, BoxNumber> numbers_;
    std::vector<std::optional<BoxNumber>> box_of_;  ///< by node
};

}  // namespace

Graph::Graph(const Report& report) {
    Folder(report, *this).draw();
}

}  // namespace mqdump
