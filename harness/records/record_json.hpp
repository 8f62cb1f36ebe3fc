// A Record as JSON, for snapshots. Snapshots store these names: add to them, never rename.
#pragma once

#include "base/error.hpp"
#include "records/rank_json.hpp"
#include "records/record.hpp"

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(mqdump_run, start, count, first, stride)

template <>
struct nlohmann::adl_serializer<mqdump::Group> {
    static void to_json(json& out, const mqdump::Group& group) { out = group.runs(); }
    static void from_json(const json& in, mqdump::Group& group) {
        group = mqdump::Group(in.get<std::vector<mqdump_run>>());
    }
};

namespace mqdump::record {

// By name, since the table may change.
inline void to_json(nlohmann::json& json, Function function) {
    json = signature_of(function).name;
}
inline void from_json(const nlohmann::json& json, Function& function) {
    function =
        static_cast<Function>(std::ranges::find(signatures, json.get<std::string>(), &Signature::name) - signatures);
}

}  // namespace mqdump::record

namespace mqdump {

MQDUMP_JSON(RecordedCall, function, place, state, scope, peer, tag, source, receive_tag, count, bytes, op, repeats,
            order, awaited)
MQDUMP_JSON(RecordedThread, id, calls)
MQDUMP_JSON(RecordedRequest, handle, function, state, scope, peer, tag, bytes, order)
MQDUMP_JSON(RecordedChannel, is_send, peer, tag, has_other_tags, total)
MQDUMP_JSON(RecordedCollective, function, place, root, op, bytes)
MQDUMP_JSON(RecordedScope, id, kind, handle, identity, name, rank, group, remote_group, is_uncounted, collectives,
            digest, log, channels, locks)
MQDUMP_JSON(Record, gap, rank, world_size, is_thread_multiple, progress, places, threads, scopes, requests, collectives)

}  // namespace mqdump

template <>
struct nlohmann::adl_serializer<std::shared_ptr<const mqdump::Record>> {
    static void to_json(json& out, const std::shared_ptr<const mqdump::Record>& record) {
        out = record ? json(*record) : json();
    }
    static void from_json(const json& in, std::shared_ptr<const mqdump::Record>& record) {
        record = in.is_null() ? nullptr : std::make_shared<const mqdump::Record>(in.get<mqdump::Record>());
        if (record && !record->is_plausible())
            throw mqdump::Error("a rank's record of calls is impossible");
    }
};
