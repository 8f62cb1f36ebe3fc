// Finds the members of MPIR_Request that are the same for every transport.

#include "learn/probe/experiments.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

/// MPIR_Request.comm. Not every transport sets it for a message, but a persistent request always has it.
void learn_communicator(ProbeContext& probe) {
    const Samples samples = probe.post_everywhere(neighbour_rank, "Recv_init");
    probe.layout.set(request_comm, find_field(samples, 8, [&](const Sample& s) {
                         return probe.read_comm(*s.message.comm).address().value();
                     }));
    free_all(samples);
}

/// MPIR_Request.cc and status, from receives before and after they complete.
void learn_completion(ProbeContext& probe) {
    Samples pending;
    Samples finished;
    for (const Comm& comm : probe.ranks.comms()) {
        if (!comm.peer_of(learner_rank))
            continue;
        const Sample receive = probe.post(probe.random_message(comm, learner_rank), "Irecv");
        const Message& message = receive.message;
        wait(make_message(comm, learner_rank, message.tag, message.count, message.type).post("Isend"));
        while (!is_complete(receive.request))
            nap();
        pending.push_back(receive);
        finished.push_back(probe.sample(message, receive.request));
        wait(receive.request);
    }
    probe.layout.set(request_status, common_offset(finished, 4, [](const Sample& s, int64_t at) {
                         return s.blob.i32(at + abi->status.count_low) == bytes_of(s) &&
                                s.blob.i32(at + abi->status.source) == peer_of(s) &&
                                s.blob.i32(at + abi->status.tag) == tag_of(s);
                     }));

    // cc_ptr points to cc, which counts the events that are still to come.
    const auto counts = [](const Samples& samples, int64_t count, int32_t events) {
        return std::ranges::all_of(samples, [&](const Sample& s) {
            return s.blob.i32(count) == events && !find_pointer(s.blob, s.blob.address() + count).empty();
        });
    };
    probe.layout.set(request_count, find_offset({0, probe.requests.stride()}, 4, [&](int64_t at) {
                         return counts(pending, at, 1) && counts(finished, at, 0);
                     }));
}

/// The value of MPIR_REQUEST_KIND__MPROBE, which has moved as kinds were added.
void learn_probed_kind(ProbeContext& probe) {
    const Message sent = probe.random_message(probe.ranks.world(), learner_rank);
    const Word send = sent.post("Isend");
    Word probed = 0;
    Status status{};
    mpi("Mprobe", sent.peer, sent.tag, comm_world, &probed, &status);
    probe.layout.set(probed_kind, probe.requests.read(probed).i32(object_header::request_kind));
    mpi("Mrecv", allocate_buffer(sent.bytes()), sent.count, sent.type.handle, &probed, &status);
    wait(send);
}

/// ch4's MPIDI_Devreq_t.anysrc_partner. If ch4 was built with shared memory, it posts an MPI_ANY_SOURCE receive both
/// there and on the network, and the two requests point to each other.
void learn_partner(ProbeContext& probe) {
    std::vector<Word> posted;
    std::vector<Holder> holders;
    for (int i = 0; i < 3; ++i) {
        const Message wildcard = probe.random_message(probe.ranks.world(), any_source);
        const auto partner = probe.other_new_request([&] { return posted.emplace_back(wildcard.post("Irecv")); });
        probe.layout.set(has_shared_memory, partner.empty() ? 0 : 1);
        if (const auto address = partner.only())
            holders.push_back({probe.requests.read(posted.back()), *address});
    }
    probe.layout.set(generic_twin, find_pointer(holders));
    std::for_each(posted.begin(), posted.end(), cancel);
}

}  // namespace

void learn_requests(ProbeContext& probe) {
    probe.set_root(request_pools, probe.requests.header());
    probe.layout.set(request_pool_stride, probe.requests.array_stride());
    probe.layout.set(request_block_slots, probe.requests.block_slots());
    learn_communicator(probe);
    learn_completion(probe);
    learn_probed_kind(probe);
    if (!probe.is_ch3())
        learn_partner(probe);
}

}  // namespace mqdump::probe
