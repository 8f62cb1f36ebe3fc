#include "snapshot/snapshot.hpp"

#include <charconv>

#include "base/compression.hpp"
#include "base/error.hpp"
#include "records/record_json.hpp"

namespace mqdump {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recording::Type, size, members)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, pointer_size, big_endian)
MQDUMP_JSON(RankSnapshot, process, world, phase, problem, layout, threads, record, time, library)

namespace {

constexpr std::string_view magic = "mqdump-snapshot ";
constexpr int64_t version = 1;
constexpr size_t largest_rank = size_t{1} << 30;
constexpr size_t largest_description = 64 << 20;
constexpr int deepest_description = 16;
constexpr int64_t latest_time = int64_t{1} << 37;
/// Real memory compresses to a few hundredths of its size. A file that expands by far more is a decompression bomb.
constexpr size_t free_allowance = 256 << 20;
constexpr size_t largest_ratio = 2000;

int64_t take_number(std::string_view& bytes, char terminator) {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(bytes.data(), bytes.data() + bytes.size(), number);
    bytes.remove_prefix(static_cast<size_t>(end - bytes.data()));
    if (error != std::errc() || !bytes.starts_with(terminator))
        throw Error("its first line is damaged; if it was copied as text, copy it again as binary");
    bytes.remove_prefix(1);
    return number;
}

void check_plausible(const RankSnapshot& rank) {
    const auto is_rank = [](int32_t value) { return value == unknown || (value >= 0 && value <= most_ranks); };
    const int pointer_size = rank.recording->described_machine.pointer_size;
    if (!is_rank(rank.process.launcher_rank) || !is_rank(rank.process.launcher_size) || rank.world < 0 ||
        rank.time < 0 || rank.time > latest_time || (pointer_size != 4 && pointer_size != 8) ||
        std::ranges::any_of(
            rank.threads,
            [](const Thread& thread) { return (thread.activity == Activity::in_mpi) != thread.call.has_value(); }))
        throw Error("a rank's description is impossible");
}

}  // namespace

bool is_snapshot(std::string_view head) {
    return head.starts_with(magic);
}

std::string encode_rank(const RankSnapshot& rank) {
    const Recording& recording = *rank.recording;
    nlohmann::json description = rank;
    description["machine"] = recording.described_machine;
    description["symbols"] = recording.symbols;
    description["types"] = recording.types;
    auto& ranges = description["memory"] = nlohmann::json::array();
    for (const auto& [address, bytes] : recording.memory)
        ranges.push_back({address.value(), bytes.size()});

    std::string contents = to_text(description) + '\n';
    for (const auto& [address, bytes] : recording.memory)
        contents.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (contents.size() > largest_rank)
        throw Error("the queues of process {} take more than the {} MiB that a snapshot allows for a rank",
                    rank.process.pid, largest_rank >> 20);
    return compress(contents);
}

std::string encode_snapshot(std::span<const std::string> encoded_ranks) {
    std::string bytes = fmt::format("{}{} {}\n", magic, version, encoded_ranks.size());
    for (const std::string& rank : encoded_ranks)
        bytes += rank;
    return bytes;
}

RankSnapshot decode_rank(std::string_view contents) try {
    const size_t end = contents.substr(0, largest_description).find('\n');
    if (end == std::string_view::npos)
        throw Error("a rank's description is missing, or larger than the limit of {} MiB", largest_description >> 20);
    const auto description =
        nlohmann::json::parse(contents.substr(0, end), [](int depth, auto /*event*/, const nlohmann::json& value) {
            if (value.is_number_float())
                throw Error("a rank's description holds a number that is not whole, or is too large");
            return depth < deepest_description ? true : throw Error("a rank's description is nested too deeply");
        });
    contents.remove_prefix(end + 1);

    auto rank = description.get<RankSnapshot>();
    Recording& recording = *rank.recording;
    description.at("machine").get_to(recording.described_machine);
    description.at("symbols").get_to(recording.symbols);
    description.at("types").get_to(recording.types);
    for (const auto& range : description.at("memory")) {
        const auto size = range.at(1).get<uint64_t>();
        if (size > contents.size())
            throw Error("a rank's memory is cut off");
        recording.add_memory(Address(range.at(0).get<uint64_t>()), std::as_bytes(std::span(contents.substr(0, size))));
        contents.remove_prefix(size);
    }
    check_plausible(rank);
    return rank;
} catch (const nlohmann::json::exception& error) {
    throw Error("a rank's description is damaged ({})", printable(std::string_view(error.what()).substr(0, 200)));
}

void decode_snapshot(std::string_view bytes, const std::function<void(RankSnapshot)>& each) {
    size_t allowance = free_allowance + largest_ratio * bytes.size();
    bytes.remove_prefix(is_snapshot(bytes) ? magic.size() : 0);
    if (const int64_t found = take_number(bytes, ' '); found != version)
        throw Error("it has format {}, from a later release of mqdump; this one reads format {}", found, version);
    const int64_t count = take_number(bytes, '\n');
    if (count < 1 || count > most_ranks)
        throw Error("it claims to hold {} ranks", count);
    for (int64_t done = 0; done < count; ++done) {
        if (bytes.empty())
            throw Error("it is cut off after {} of {} ranks; copy it again", done, count);
        const std::string contents = take_zstd_frame(bytes, std::min(largest_rank, allowance));
        allowance -= contents.size();
        each(decode_rank(contents));
    }
    if (!bytes.empty())
        throw Error("something follows its last rank; give snapshots as separate files, not joined into one");
}

}  // namespace mqdump
