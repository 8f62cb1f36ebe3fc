#include "report/filter.hpp"

#include <charconv>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

struct RankRange {
    int32_t world = 0;
    int32_t first = 0;
    int32_t last = 0;
};

bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/// [WORLD:]FIRST[-LAST]. page/operations.js reads the same.
std::optional<RankRange> parse_range(std::string_view text) {
    const auto take_number = [&](int32_t& number) {
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
        text.remove_prefix(static_cast<size_t>(end - text.data()));
        return error == std::errc() && number >= 0;
    };
    const auto take = [&](char c) { return text.starts_with(c) && (text.remove_prefix(1), true); };
    RankRange range;
    if (text.contains(':') && !(take_number(range.world) && take(':')))
        return std::nullopt;
    if (!take_number(range.first))
        return std::nullopt;
    range.last = range.first;
    if ((take('-') && !take_number(range.last)) || !text.empty() || range.last < range.first)
        return std::nullopt;
    return range;
}

}  // namespace

bool Filter::set_tag(std::string_view text) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), tag.emplace());
    return error == std::errc() && end == text.end() && *tag >= any;
}

std::string Filter::as_options() const {
    return fmt::format("{}{}{}", ranks.empty() ? "" : " --ranks " + shell_quoted(ranks),
                       communicator ? " --comm " + shell_quoted(*communicator) : "",
                       tag ? fmt::format(" --tag={}", *tag) : "");
}

void Filter::bind(const Job& job) {
    chosen_.assign(ranks.empty() ? 0 : static_cast<size_t>(job.size()), false);
    // A space between two numbers parts them, as reports do between worlds.
    std::string list;
    for (const std::string& word : split(ranks, ' '))
        list += (!list.empty() && is_digit(list.back()) && is_digit(word.front()) ? "," : "") + word;
    for (const std::string& piece : split(list, ',')) {
        const auto range = parse_range(piece);
        if (!range)
            throw Error("'{}' is not a rank or a range of ranks; write them like 0-3,7", printable(piece));
        for (Node node = 0; node < job.size(); ++node)
            if (const auto [world, rank] = job.world_and_rank(node);
                world == range->world && rank >= range->first && rank <= range->last)
                chosen_[static_cast<size_t>(node)] = true;
    }
    if (!ranks.empty() && std::ranges::find(chosen_, true) == chosen_.end())
        throw Error("the job has none of the ranks {}; it has {}", printable(ranks),
                    counted(static_cast<size_t>(job.size()), "rank"));

    if (!communicator)
        return;
    constexpr size_t most_names = 12;
    std::set<std::string> names;
    for (const Rank& rank : job.ranks())
        for (const Communicator& comm : rank.communicators) {
            if (shows(comm))
                return;
            if (comm.role == Role::user && names.size() < most_names)
                names.insert(quoted_name_of(comm));
        }
    throw Error("no communicator is named \"{}\"; the job's include {}", printable(*communicator),
                fmt::join(names, ", "));
}

bool Filter::shows(const Communicator& comm) const {
    return !communicator || comm.name == *communicator || name_of(comm) == *communicator;
}

bool Filter::shows(const Rank& rank, const Operation& operation) const {
    return (!tag || (operation.tag == *tag && !operation.is_collective())) && shows(rank.owner_of(operation)) &&
           !operation.is_whole_collective();
}

}  // namespace mqdump
