// Leaves known operations pending, so that mqdump can compare them with what the plug-in reads.

#include <algorithm>
#include <sstream>

#include "learn/probe/memory.hpp"
#include "learn/probe/verification/verification.hpp"
#include "mqd_extension.h"

namespace mqdump::probe {
namespace {

// Sends and receives take their tags from different ranges, so that nothing matches.
constexpr int first_receive_tag = 16000;

class Planter {
public:
    explicit Planter(ProbeRanks& ranks) : ranks_(ranks) {}

    std::vector<std::string> run() {
        use_slots();
        for (const Comm* comm : all_comms()) {
            describe(*comm);
            plant_sends(*comm);
        }
        wait_for_arrivals();
        for (const Comm* comm : all_comms())
            plant_receives(*comm);
        ranks_.polling_barrier();
        for (const auto& [message, request] : sends_)
            expect(message, mqs_pending_sends, request,
                   is_complete(request) ? mqdump_state_complete : mqdump_state_pending);
        ranks_.barrier();
        return std::move(lines_);
    }

private:
    std::vector<const Comm*> all_comms() const {
        std::vector<const Comm*> all = {&ranks_.lone_comms()[1], &ranks_.lone_comms()[2]};
        for (const Comm& comm : ranks_.comms())
            all.push_back(&comm);
        return all;
    }

    /// A stale field is the likeliest wrong answer, so every request slot is first used for something else.
    void use_slots() {
        Handles requests;
        for (const Comm& comm : ranks_.comms())
            for (const int peer : comm.peers())
                for (const int count : {3, 70000}) {
                    requests.push_back(make_message(comm, peer, 77, count, int_type).post("Irecv"));
                    requests.push_back(make_message(comm, peer, 77, count, int_type).post("Issend"));
                }
        std::vector<Status> statuses(requests.size());
        for (int done = 0; done == 0; nap())
            mpi("Testall", static_cast<int>(requests.size()), requests.at(0), &done, statuses.data());
        ranks_.polling_barrier();
    }

    struct Send {
        Message message;
        const char* function;
    };

    /// Both ends work out the same sends from the communicator's name, which the seed gave.
    std::vector<Send> sends_between(const Comm& comm, int sender, int receiver) const {
        std::minstd_rand random(std::hash<std::string>()(comm.name) +
                                static_cast<size_t>(sender * rank_count + receiver));
        const auto draw = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
        const int other = ranks_.rank() == sender ? receiver : sender;
        const auto send = [&](int tag, int count, const Type& type, const char* function) {
            return Send{make_message(comm, other, tag, count, type), function};
        };
        // Tag 0 and size 0 are easily taken for "unset". The sizes cover whole, fragmented and rendezvous messages.
        return {
            send(0, draw(0, 1) * 9, byte_type, "Issend"),
            send(draw(1, 999), draw(1, 50), ranks_.contiguous_types()[2], "Isend"),
            send(draw(1000, 1999), draw(2100, 5000), int_type, draw(0, 1) == 0 ? "Isend" : "Issend"),
            send(draw(2000, 2999), draw(40000, 50000), draw(0, 2) == 0 ? ranks_.strided_type() : int_type, "Isend")};
    }

    /// Some pairs stay silent, which leaves room for receives with a wildcard tag.
    static bool talks(const Comm& comm, int sender, int receiver) {
        return (std::hash<std::string>()(comm.name) + static_cast<size_t>(sender + 2 * receiver)) % 3 != 0;
    }

    void plant_sends(const Comm& comm) {
        for (const int peer : comm.peers())
            if (talks(comm, ranks_.rank(), peer))
                for (const auto& [message, function] : sends_between(comm, ranks_.rank(), peer))
                    sends_.emplace_back(message, message.post(function));
    }

    void wait_for_arrivals() {
        for (const Comm* comm : all_comms())
            for (const int peer : comm->peers())
                if (talks(*comm, peer, ranks_.rank()))
                    for (const auto& [message, function] : sends_between(*comm, peer, ranks_.rank()))
                        wait_for_arrival(message);
    }

    /// Some libfabric providers leave a message in the socket, where a probe does not see it. It may be missing then.
    void wait_for_arrival(Message message) {
        constexpr int most_polls = 2000;
        const bool is_remote = message.world_peer() % 2 != ranks_.rank() % 2;
        bool arrived = false;
        for (int polls = 0; !(arrived = has_arrived(message.peer, message.tag, message.comm->handle)); nap())
            if (is_remote && (network_is_stuck_ |= ++polls > most_polls))
                break;
        message.buffer = nullptr;
        expect(message, mqs_unexpected_messages, 0, mqdump_state_pending, arrived ? nullptr : "unconfirmed");
    }

    void plant_receives(const Comm& comm) {
        const auto wanted = [&](WorldPeer peer, const Type& type) {
            return make_message(comm, peer,
                                ranks_.random(first_receive_tag, std::min(ranks_.largest_tag() - 1, 1 << 27)),
                                ranks_.random(0, 9000), type);
        };
        const auto receive = [&](const Message& message) {
            expect(message, mqs_pending_receives, message.post("Irecv"), mqdump_state_pending);
        };
        for (const int peer : comm.peers()) {
            receive(wanted(peer, int_type));
            Message other = wanted(peer, ranks_.strided_type());
            other.tag = talks(comm, peer, ranks_.rank()) ? other.tag : mpi_any_tag;
            receive(other);
            if (comm.peers().size() > 1)
                receive(wanted(any_source, ranks_.contiguous_types()[5]));
        }

        const int peer = comm.peers().back();
        const Message started = wanted(peer, int_type);
        Word request = started.post("Recv_init");
        mpi("Start", &request);
        expect(started, mqs_pending_receives, request, mqdump_state_pending, "persistent");
        const Message idle = wanted(peer, ranks_.contiguous_types()[7]);
        expect(idle, mqs_pending_sends, idle.post("Send_init"), mqdump_state_inactive, "persistent");

        if (!has_partitions() || comm.handle != comm_world)
            return;
        for (const mqs_op_class queue : {mqs_pending_sends, mqs_pending_receives}) {
            Message whole = wanted(neighbour_of(ranks_.rank()), int_type);
            whole.tag = first_receive_tag - 1 - queue;
            whole.count = whole.count / 3 * 3;
            Message part = whole;
            part.count /= 3;
            request = part.post_partitioned(queue == mqs_pending_sends ? "Psend_init" : "Precv_init", 3);
            mpi("Start", &request);
            expect(whole, queue, request, mqdump_state_pending, "partitioned");
        }
    }

    void describe(const Comm& comm) {
        std::ostringstream line;
        line << "comm " << ranks_.rank() << ' ' << comm.name << ' ' << comm.rank << ' ' << comm.group.size();
        for (const auto* group : {&comm.group, &comm.remote_group})
            for (const int member : *group)
                line << ' ' << member;
        lines_.push_back(line.str());
    }

    /// `path` tells which part of the layout is to blame if this operation is misread.
    void expect(const Message& message, mqs_op_class queue, Word request, int state, const char* path = nullptr) {
        const bool is_wildcard = message.peer == source_wildcard;
        const int world_peer = is_wildcard ? MQDUMP_ANY : message.world_peer();
        if (path == nullptr)
            path = message.comm->group.size() + message.comm->remote_group.size() == 1 ? "self"
                   : is_wildcard || world_peer % 2 == ranks_.rank() % 2                ? "host"
                                                                                       : "network";
        std::ostringstream line;
        line << "operation " << ranks_.rank() << ' ' << message.comm->name << ' ' << path << ' ' << queue << ' '
             << state << ' ' << inner_handle(request) << ' ' << (is_wildcard ? MQDUMP_ANY : message.peer) << ' '
             << world_peer << ' ' << message.tag << ' ' << message.bytes() << ' ' << address_of(message.buffer).value();
        lines_.push_back(line.str());
    }

    ProbeRanks& ranks_;
    bool network_is_stuck_ = false;
    std::vector<std::pair<Message, Word>> sends_;
    std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> plant(ProbeRanks& ranks) {
    return Planter(ranks).run();
}

}  // namespace mqdump::probe
