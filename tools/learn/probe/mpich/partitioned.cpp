// Finds the members of ch4's MPIDI_part_request_t, and the number of partitions in MPIR_Request.u.part.

#include "learn/probe/experiments.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

constexpr int parts = 37;

Samples post_to_neighbour(ProbeContext& probe, const char* function) {
    Samples samples;
    for (const Comm& comm : probe.ranks.comms())
        if (comm.peer_of(neighbour_rank)) {
            const Message message = probe.random_message(comm, neighbour_rank);
            samples.push_back(probe.sample(message, message.post_partitioned(function, parts)));
        }
    return samples;
}

void learn_arguments(ProbeContext& probe) {
    Layout& layout = probe.layout;
    const Samples receives = post_to_neighbour(probe, "Precv_init");
    const Samples sends = post_to_neighbour(probe, "Psend_init");
    layout.set(partitioned_parts, find_field(receives, 4, [](const Sample& /*any*/) { return parts; }));
    layout.set(partitioned_source, find_field(receives, 4, peer_of));
    layout.set(partitioned_tag, find_field(receives, 4, tag_of));
    layout.set(partitioned_context, probe.find_context(receives, probe.context_width()));
    probe.learn_data(receives, partitioned_buffer, partitioned_count, partitioned_datatype);
    // u.send.dest follows the datatype.
    layout.set(partitioned_destination, find_field(sends, 4, peer_of, {.from = layout[partitioned_datatype]}));
}

/// MPIDIG_part_request_t.peer_req_ptr, which holds the address of the sender's request once the two have matched.
void learn_peer_request(ProbeContext& probe) {
    constexpr int tag = 19001;
    ProbeRanks& ranks = probe.ranks;
    const Word request = make_message(ranks.world(), neighbour_of(ranks.rank()), tag, 1, int_type)
                             .post_partitioned(ranks.rank() < 2 ? "Precv_init" : "Psend_init", parts);
    const Address send(ranks.broadcast(neighbour_rank, {probe.requests.locate(request).address.value()}).front());
    for (int tries = 0; ranks.is_learner() && tries < 1000 && !probe.layout.has(partitioned_peer_request); ++tries) {
        has_arrived(neighbour_rank, tag, comm_world);
        probe.layout.set(partitioned_peer_request, find_pointer(probe.requests.read(request), send));
    }
}

}  // namespace

void learn_partitioned(ProbeContext& probe) {
    if (!probe.learner_says(has_partitions()))
        return;
    probe.on_learner([&] { learn_arguments(probe); });
    learn_peer_request(probe);
}

}  // namespace mqdump::probe
