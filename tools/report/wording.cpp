#include "report/wording.hpp"

#include <chrono>

#include "base/error.hpp"

namespace mqdump {
namespace {

/// World ranks in the group's own order, such as "0-3" or "1,3,...,63". It goes by runs, since a group may be huge.
std::string members_text(const Group& group) {
    constexpr size_t most_runs = 3;
    std::vector<std::string> parts;
    for (const auto& [start, count, first, stride] :
         std::span(group.runs()).first(std::min(group.runs().size(), most_runs))) {
        const int64_t last = first + int64_t{stride} * (count - 1);
        parts.push_back(first < 0    ? "?"
                        : count == 1 ? fmt::format("{}", first)
                        : count == 2 ? fmt::format("{},{}", first, last)
                        : std::abs(stride) == 1
                            ? fmt::format("{}-{}", first, last)
                            : fmt::format("{},{},{}{}", first, first + stride, count > 3 ? "...," : "", last));
    }
    return fmt::format("{}{}", fmt::join(parts, ","), group.runs().size() > most_runs ? ",..." : "");
}

/// Members agree on the id, so it reads the same in all of them.
std::string description_of(const Communicator& comm) {
    constexpr std::array purposes = {"unnamed", "a window's", "a file's"};
    std::vector<const Group*> sides;
    int64_t size = 0;
    for (const auto& side : {comm.group, comm.remote_group})
        if (side && !side->empty()) {
            sides.push_back(side.get());
            size += side->size();
        }
    std::ranges::sort(sides, {}, [](const Group* side) { return side->lowest().value_or(most_ranks); });
    std::string text = fmt::format("{} #{}", purposes[static_cast<size_t>(comm.purpose)], (comm.id & 0xffffff) >> 4);
    for (const Group* side : sides)
        text += (side != sides.front() ? " and "
                 : size == 1           ? ", rank "
                                       : fmt::format(", {} ranks: ", size)) +
                members_text(*side);
    return text;
}

}  // namespace

std::string ranges(std::vector<int32_t> values, size_t most) {
    values = ascending(std::move(values));
    std::string text;
    for (size_t first = 0, count = 0; first < values.size(); ++count) {
        if (count == most)
            return fmt::format("{},... ({} in all)", text, values.size());
        size_t last = first;
        while (last + 1 < values.size() && values[last + 1] - 1 == values[last])
            ++last;
        if (last == first + 1)
            last = first;
        text += fmt::format("{}{}", first == 0 ? "" : ",", values[first]);
        if (last > first)
            text += fmt::format("-{}", values[last]);
        first = last + 1;
    }
    return text;
}

std::string rank_list(const Job& job, const std::vector<Node>& nodes, size_t most) {
    std::map<int32_t, std::vector<int32_t>> by_world;
    for (const Node node : nodes) {
        const auto [world, rank] = job.world_and_rank(node);
        by_world[world].push_back(rank);
    }
    std::vector<std::string> parts;
    parts.reserve(by_world.size());
    for (auto& [world, ranks] : by_world)
        parts.push_back((world == 0 ? "" : fmt::format("{}:", world)) + ranges(std::move(ranks), most));
    return fmt::format("{}", fmt::join(parts, " "));
}

std::string rank_phrase(const Job& job, std::vector<Node> nodes) {
    nodes = ascending(std::move(nodes));
    return (nodes.size() == 1 ? "rank " : "ranks ") + rank_list(job, nodes);
}

std::string counted(size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_text(int64_t bytes) {
    if (bytes < 0)
        return "?";
    if (bytes < 100'000)
        return fmt::format("{} B", bytes);
    constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
    auto value = static_cast<double>(bytes) / 1024;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < units.size(); ++unit)
        value /= 1024;
    return fmt::format("{:.4g} {}", value, units[unit]);
}

std::string time_text(int64_t seconds_since_1970) {
    return std::format("{:%F %T} UTC", std::chrono::sys_seconds(std::chrono::seconds(seconds_since_1970)));
}

std::string tag_phrase(int32_t tag) {
    return tag == any ? "any tag" : tag == unknown ? "an unknown tag" : fmt::format("tag {}", tag);
}

std::string name_of(const Communicator& comm) {
    if (comm.name.empty() || comm.name.starts_with(" ("))
        return fmt::format("({}){}", description_of(comm), printable(comm.name));
    return printable(comm.name);
}

std::string quoted_name_of(const Communicator& comm) {
    const std::string name = name_of(comm);
    return name.starts_with("MPI_COMM_") || name.starts_with('(') ? name : fmt::format("\"{}\"", name);
}

std::string call_text(std::string_view name) {
    return name.empty() ? "an MPI call" : printable(name);
}

std::string queue_name(const Operation& operation) {
    constexpr std::array queues = {"send", "receive", "unexpected"};
    constexpr std::array states = {"", "", "finished ", "cancelled ", "inactive ", ""};
    return fmt::format("{}{}{}", states[static_cast<size_t>(operation.state)],
                       operation.is_collective() ? "collective " : "", queues[static_cast<size_t>(operation.queue)]);
}

std::string remarks_on(const Operation& operation) {
    constexpr std::pair<int, const char*> flags[] = {{mqdump_flag_persistent, "persistent"},
                                                     {mqdump_flag_partitioned, "partitioned"},
                                                     {mqdump_flag_synchronous, "synchronous"},
                                                     {mqdump_flag_probed, "probed"},
                                                     {mqdump_flag_maybe_collective, "perhaps collective"}};
    std::vector<std::string> remarks;
    if (!operation.step.empty())
        remarks.push_back(printable(operation.step.text()));
    if (operation.state == State::matched && !operation.has(mqdump_flag_probed))
        remarks.emplace_back("matched");
    for (const auto& [flag, word] : flags)
        if (operation.has(flag))
            remarks.emplace_back(word);
    return fmt::format("{}", fmt::join(remarks, ", "));
}

}  // namespace mqdump
