#include "collect/remote/collector_reply.hpp"

#include "base/compression.hpp"
#include "collect/remote/packing.hpp"
#include "family/families.hpp"

namespace mqdump {

MQDUMP_MEMBERS(Operation, communicator, queue, state, path, flags, peer, world_peer, tag, bytes, count, datatype, step,
               handle, request, peer_request, buffer)
MQDUMP_MEMBERS(Communicator, id, name, handle, send_context, receive_context, rank, size, parent, role, incomplete)
MQDUMP_MEMBERS(Window, handle, communicator, locks, exposed_to, accessing)
MQDUMP_MEMBERS(Rank, process, phase, problem, job_name, rank, world_size, thread_level, claims, shared_memory, inbox,
               why_incomplete, by_other_plugin, is_verified, has_unlisted_requests, shows_arrivals, loses_packets,
               movement, communicators, operations, windows, groups, threads, record)

namespace {

constexpr size_t largest_reply = size_t{1} << 30;

/// The ranks of a host share their groups. Each is sent where it first occurs, and after that only its number.
class SharedGroups {
public:
    void pack(Packer& out, const std::shared_ptr<const Group>& group) {
        Packer runs;
        runs(group ? *group : Group());
        const auto [entry, is_new] = numbers_.try_emplace(std::move(runs.bytes), numbers_.size());
        out(entry->second);
        if (is_new)
            out.bytes += entry->first;
    }

    std::shared_ptr<const Group> unpack(Unpacker& in) {
        if (const auto number = in.take<uint32_t>(); number < groups_.size())
            return groups_[number];
        auto group = in.take<Group>();
        return groups_.emplace_back(group.empty() ? nullptr : std::make_shared<const Group>(std::move(group)));
    }

private:
    std::map<std::string, uint32_t> numbers_;
    std::vector<std::shared_ptr<const Group>> groups_;
};

}  // namespace

std::string encode_reply(const Look& look) {
    Packer out;
    SharedGroups groups;
    out(look.problems, look.pause.count(), look.ranks, look.encoded_ranks);
    for (const Rank& rank : look.ranks) {
        out(rank.family != nullptr ? rank.family->name : "");
        for (const Communicator& comm : rank.communicators) {
            groups.pack(out, comm.group);
            groups.pack(out, comm.remote_group);
        }
    }
    return compress(out.bytes);
}

Look decode_reply(std::string_view encoded) {
    const std::string contents = take_zstd_frame(encoded, largest_reply);
    Unpacker in(contents);
    SharedGroups groups;
    Look look;
    in(look.problems);
    look.pause = Seconds(in.take<double>());
    in(look.ranks, look.encoded_ranks);
    for (Rank& rank : look.ranks) {
        rank.family = family_named(in.take<std::string>());
        for (Communicator& comm : rank.communicators) {
            comm.group = groups.unpack(in);
            comm.remote_group = groups.unpack(in);
        }
    }
    return look;
}

}  // namespace mqdump
