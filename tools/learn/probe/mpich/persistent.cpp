// Finds what a persistent request keeps of its arguments: in MPIDI_prequest_t under ch4, in MPIDI_Request under ch3.

#include "learn/probe/experiments.hpp"

namespace mqdump::probe {

void learn_persistent(ProbeContext& probe) {
    using enum Field;
    Layout& layout = probe.layout;
    const Samples receives = probe.post_everywhere(neighbour_rank, "Recv_init");
    const Samples samples = joined(receives, probe.post_everywhere(remote_ranks[0], "Send_init"));
    layout.set(persistent_tag, find_field(samples, 4, tag_of));
    // The rank is next to the tag: before it in ch4, and after it, as 16 bits, in ch3.
    layout.set(persistent_peer,
               find_field(samples, 2, peer_of, {layout[persistent_tag] - 4, layout[persistent_tag] + 8}));
    probe.learn_data(samples, persistent_buffer, persistent_count, persistent_datatype);

    // MPI_Start makes an ordinary request, and MPIR_Request.u.persist.real_request points to it.
    std::vector<Holder> started;
    for (const Sample& receive : receives) {
        Word request = receive.request;
        const std::optional<Address> child = probe.other_new_request([&] {
            mpi("Start", &request);
            return request;
        });
        if (child)
            started.push_back({probe.requests.read(request), *child});
    }
    layout.set(persistent_child, find_pointer(started));
    cancel_all(receives);
    free_all(samples);
}

}  // namespace mqdump::probe
