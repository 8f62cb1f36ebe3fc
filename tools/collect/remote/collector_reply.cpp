#include "collect/remote/collector_reply.hpp"

#include "base/compression.hpp"
#include "base/error.hpp"
#include "family/families.hpp"
#include "records/record_json.hpp"

template <>
struct nlohmann::adl_serializer<const mqdump::Family*> {
    static void to_json(json& out, const mqdump::Family* family) { out = family != nullptr ? family->name : ""; }
    static void from_json(const json& in, const mqdump::Family*& family) {
        family = mqdump::family_named(in.get<std::string>());
    }
};

/// Records that come in large numbers are sent as arrays, since member names would be most of the text to parse.
#define MQDUMP_ROW_WRITE(member) json.push_back(value.member);
#define MQDUMP_ROW_READ(member) json.at(column++).get_to(value.member);
#define MQDUMP_ROW(Type, ...)                                                                                          \
    void to_json(nlohmann::json& json, const Type& value) {                                                            \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(MQDUMP_ROW_WRITE, __VA_ARGS__))                                       \
    }                                                                                                                  \
    void from_json(const nlohmann::json& json, Type& value) { /* NOLINT(bugprone-macro-parentheses) */                 \
        size_t column = 0;                                                                                             \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(MQDUMP_ROW_READ, __VA_ARGS__))                                        \
    }

namespace mqdump {

MQDUMP_ROW(Operation, communicator, queue, state, path, flags, peer, world_peer, tag, bytes, count, datatype, step,
           handle, request, peer_request, buffer)
MQDUMP_ROW(Communicator, id, name, handle, send_context, receive_context, rank, size, parent, role, incomplete)
MQDUMP_ROW(Window, handle, communicator, locks, exposed_to, accessing)
MQDUMP_ROW(Rank, process, phase, problem, job_name, rank, world_size, thread_level, claims, shared_memory, inbox,
           family, why_incomplete, by_other_plugin, is_verified, has_unlisted_requests, shows_arrivals, loses_packets,
           movement, communicators, operations, windows, groups, threads, record)

namespace {

constexpr size_t largest_reply = size_t{1} << 30;

/// The ranks of a host share their groups and, mostly, their stacks. Each is sent once.
class Table {
public:
    size_t index_of(nlohmann::json value) {
        const auto [entry, is_new] = indices_.try_emplace(to_text(value), values.size());
        if (is_new)
            values.push_back(std::move(value));
        return entry->second;
    }

    nlohmann::json values = nlohmann::json::array();

private:
    std::map<std::string, size_t> indices_;
};

Look read_contents(std::string_view contents) {
    const size_t end = contents.find('\n');
    const auto json = nlohmann::json::parse(contents.substr(0, end));
    contents.remove_prefix(end + 1);

    std::vector<std::shared_ptr<const Group>> groups;
    for (const auto& runs : json.at("groups"))
        groups.push_back(runs.is_null() ? nullptr : std::make_shared<const Group>(runs.get<Group>()));
    const auto stacks = json.at("stacks").get<std::vector<std::vector<Frame>>>();

    Look look{.problems = json.at("problems"), .pause = Seconds(json.at("pause").get<double>())};
    for (const auto& entry : json.at("ranks")) {
        Rank& rank = look.ranks.emplace_back(entry.get<Rank>());
        auto shared = entry.back().begin();
        for (Communicator& comm : rank.communicators) {
            comm.group = groups.at(*shared++);
            comm.remote_group = groups.at(*shared++);
        }
        for (Thread& thread : rank.threads)
            thread.frames = stacks.at(*shared++);
    }
    for (const size_t size : json.at("encoded_ranks")) {
        look.encoded_ranks.emplace_back(contents.substr(0, size));
        contents.remove_prefix(look.encoded_ranks.back().size());
    }
    return look;
}

}  // namespace

std::string encode_reply(const Look& look) {
    Table groups;
    Table stacks;
    nlohmann::json json = {{"problems", look.problems}, {"pause", look.pause.count()}};
    auto& ranks = json["ranks"] = nlohmann::json::array();
    for (Rank rank : look.ranks) {
        std::vector<size_t> shared;
        for (const Communicator& comm : rank.communicators)
            for (const auto& group : {comm.group, comm.remote_group})
                shared.push_back(groups.index_of(group ? nlohmann::json(*group) : nlohmann::json()));
        for (Thread& thread : rank.threads)
            shared.push_back(stacks.index_of(std::exchange(thread.frames, {})));
        ranks.emplace_back(rank).push_back(shared);
    }
    json["groups"] = std::move(groups.values);
    json["stacks"] = std::move(stacks.values);
    auto& sizes = json["encoded_ranks"] = nlohmann::json::array();
    for (const std::string& encoded : look.encoded_ranks)
        sizes.push_back(encoded.size());

    return compress(fmt::format("{}\n{}", to_text(json), fmt::join(look.encoded_ranks, "")));
}

Look decode_reply(std::string_view encoded) {
    try {
        return read_contents(take_zstd_frame(encoded, largest_reply));
    } catch (const nlohmann::json::exception&) {
        throw Error("its answer is garbled");
    }
}

}  // namespace mqdump
