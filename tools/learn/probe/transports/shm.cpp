// Finds the queues and requests of ch4's active messages (MPIDIG), which match all messages within a host, and the
// queues of iqueue, the shared-memory channel that carries them.

#include <map>
#include <utility>

#include "learn/probe/experiments.hpp"
#include "learn/probe/mpich/request_lists.hpp"
#include "transports/shm/shapes.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

constexpr ProbeContext::Send small_synchronous = {24, "Issend"};
constexpr ProbeContext::Send large_standard = {3 << 20, "Isend"};
constexpr int64_t largest_extension = 1024;

struct Unexpected {
    Blob blob;
    Address sender_request;
    bool is_large;
};

/// MPIDIG_req_t.req, which points to an MPIDIG_req_ext_t, and that structure's rreq.peer_req_ptr and status.
void learn_extension(Layout& layout, const Samples& receives, const std::vector<Unexpected>& unexpected) {
    // MPIDIG_rreq_t is the extension's first member, and has the sender's request among its first few.
    const auto find_sender_request = [&](int64_t pointer) {
        std::vector<Holder> extensions;
        extensions.reserve(unexpected.size());
        for (const Unexpected& each : unexpected)
            extensions.push_back({Blob(each.blob.pointer(pointer), 64), each.sender_request});
        return find_pointer(extensions);
    };
    layout.set(generic_extension, find_offset({layout[generic_twin], unexpected.front().blob.size()}, 8,
                                              [&](int64_t at) { return !find_sender_request(at).empty(); }));
    layout.set(extension_peer_request, find_sender_request(layout[generic_extension]));

    // Uninitialised words before the status can fit one request of each kind by chance, so there are several of each.
    struct Extension {
        Blob blob;
        uint64_t status;
        uint64_t ignored;
    };
    using shm::status::rendezvous, shm::status::sender_is_synchronous;
    constexpr uint64_t others = shm::status::all & ~(shm::status::unexpected | sender_is_synchronous | rendezvous);
    const auto extension_of = [&](const Blob& request) {
        return Blob(request.pointer(layout[generic_extension]), largest_extension);
    };
    std::vector<Extension> samples;
    samples.reserve(unexpected.size());
    // Some releases send even a small synchronous message by rendezvous.
    for (const Unexpected& each : unexpected)
        samples.push_back({extension_of(each.blob),
                           shm::status::unexpected | (each.is_large ? rendezvous : sender_is_synchronous),
                           each.is_large ? others : others | rendezvous});
    for (const Sample& receive : receives)
        samples.push_back({extension_of(receive.blob), 0, 0});
    layout.set(extension_flags, common_offset(samples, 8, [](const Extension& sample, int64_t at) {
                   return (sample.blob.u64(at) & ~sample.ignored) == sample.status;
               }));
}

/// The member of MPIDI_Devreq_t that tells these requests from the network's. 4.1 added `type` for that, just after
/// anysrc_partner. Earlier releases have only is_local, just before it.
void learn_mark(ProbeContext& probe, const Samples& receives) {
    const int64_t type = probe.layout[generic_twin] + 8;
    const int64_t is_local = probe.layout[generic_twin] - 8;
    const Sample remote = probe.post(probe.random_message(probe.ranks.world(), remote_ranks[0]), "Irecv");
    const auto marks = [&](int64_t at) {
        const auto is_marked = [&](const Sample& s) { return s.blob.i32(at) == shm::active_message_mark; };
        return !is_marked(remote) && std::ranges::all_of(receives, is_marked);
    };
    probe.layout.set(generic_mark, marks(type) ? Offset(type) : marks(is_local) ? Offset(is_local) : std::nullopt);
    cancel(remote.request);
}

/// MPIDI_per_vci_t.posted_list and unexp_list, and the members of MPIDIG_req_t.
void learn_matching(ProbeContext& probe, const Samples& receives, const std::vector<Arrival>& arrivals) {
    learn_envelope(probe, receives,
                   {.tag = generic_tag, .peer = generic_source, .context = generic_context, .peer_width = 4});
    probe.learn_data(receives, generic_buffer, generic_count, generic_datatype);
    learn_link(probe, on_vci(receives, 0));
    probe.set_root(generic_posted, find_head(probe, on_vci(receives, 0)));
    if (const auto vci = further_vci(receives))
        probe.set_stride(generic_vci_stride, generic_posted, find_head(probe, on_vci(receives, *vci)), *vci);

    std::vector<Unexpected> unexpected;
    unexpected.reserve(arrivals.size());
    for (size_t i = 0; i < arrivals.size(); ++i)
        unexpected.push_back(
            {find_unexpected(probe, arrivals[i], generic_tag), arrivals[i].sender_request, i % 2 == 1});
    probe.set_root(generic_unexpected, pointers_to(probe, unexpected.front().blob.address()));
    learn_extension(probe.layout, receives, unexpected);
    learn_mark(probe, receives);
}

/// MPIDIG_req_ext_t.send_async, from eager sends, and MPIDIG_req_t.u.send.dest, from rendezvous sends.
void learn_sends(ProbeContext& probe) {
    Layout& layout = probe.layout;
    if (!layout.has(generic_mark))
        return;
    Samples extensions = probe.post_everywhere(neighbour_rank, "Issend");
    Samples large;
    for (Sample& each : extensions) {
        each.blob = Blob(each.blob.pointer(layout[generic_extension]), largest_extension);
        const Message& small = each.message;
        large.push_back(
            probe.post(make_message(*small.comm, neighbour_rank, small.tag, small.count << 16, small.type), "Isend"));
    }
    layout.set(send_transfer, common_offset(extensions, 8,
                                            [](const Sample& s, int64_t at) {
                                                return s.blob.at(at + shm::transfer::datatype, 4) == datatype_of(s) &&
                                                       s.blob.u64(at + shm::transfer::left) == 0 &&
                                                       std::cmp_equal(s.blob.u64(at + shm::transfer::sent),
                                                                      bytes_of(s)) &&
                                                       s.blob.i32(at + shm::transfer::segments) == 1;
                                            },
                                            {0, layout[extension_flags]}));
    // They must keep their data where receives do, and the destination follows that.
    layout.set(send_destination, common_offset(large, 4,
                                               [&](const Sample& s, int64_t at) {
                                                   return s.blob.u64(layout[generic_buffer]) == buffer_of(s) &&
                                                          s.blob.i32(layout[generic_count]) == count_of(s) &&
                                                          s.blob.at(layout[generic_datatype], 4) == datatype_of(s) &&
                                                          s.blob.i32(at) == peer_of(s);
                                               },
                                               {.from = layout[generic_datatype]}));
}

/// MPIDI_POSIX_eager_iqueue_transport_t.my_terminal for this communicator's VCI. It points to a queue that fills when
/// the neighbour sends, and empties when the learner receives.
Candidates<Address> find_inbox(ProbeContext& probe, const Comm& comm) {
    constexpr int tag = 18001;
    const auto is_empty = [](Address queue) {
        const Blob ends(queue, shm::queue::tail + 8);
        return ends.u64(shm::queue::head) == 0 && ends.u64(shm::queue::tail) == 0;
    };
    ProbeRanks& ranks = probe.ranks;
    Candidates<Address> inboxes;
    ranks.polling_barrier();
    if (ranks.is_learner())
        inboxes = probe.statics.find_pointer(
            [&](Address queue, Address /*place*/) { return queue.value() % 64 == 0 && is_empty(queue); });
    ranks.barrier();
    if (ranks.rank() == neighbour_rank)
        mpi("Send", nullptr, 0, type_byte, comm.peer_of(learner_rank).value(), tag, comm.handle);
    ranks.barrier();
    if (!ranks.is_learner())
        return {};
    inboxes = inboxes.where([&](Address place) { return !is_empty(read_pointer(place)); });
    wait(mpi_handle("Irecv", nullptr, 0, type_byte, comm.peer_of(neighbour_rank).value(), tag, comm.handle));
    // The learner is its host's first rank, so `terminals`, the array of all inboxes, points to the same queue.
    return inboxes.where([&](Address place) {
        const Address terminals = place - shm::transport::my_terminal + shm::transport::terminals;
        return is_empty(read_pointer(place)) && read_pointer(terminals) == read_pointer(place);
    });
}

/// MPIDU_genqi_shmem_pool_s.free_queues. A message each way moves the head and the tail of one queue of free cells for
/// each of the host's two ranks.
void learn_free_queues(ProbeContext& probe) {
    constexpr int64_t largest_pool = 160;
    std::map<int64_t, Blob> before;  // what each member of the pool points to
    probe.ranks.polling_barrier();
    probe.on_learner([&] {
        const Address transport = probe.root(inbox) - shm::transport::my_terminal;
        const Blob pool(read_pointer(transport + shm::transport::cell_pool), largest_pool);
        for (int64_t at = 0; at < pool.size(); at += 8)
            before[at] = Blob(pool.pointer(at), 4 * shm::queue::size);
    });
    probe.transfer(learner_rank, neighbour_rank, 1);
    probe.transfer(neighbour_rank, learner_rank, 1);

    const auto moved_queues = [&](const Blob& old) {
        const Blob now(old.address(), old.size());
        const auto moved = [&](int64_t at) { return old.u64(at) != now.u64(at); };
        std::vector<int64_t> queues;
        for (int64_t at = 0; at < now.size(); at += shm::queue::size)
            if (moved(at + shm::queue::head) && moved(at + shm::queue::tail))
                queues.push_back(at);
        return queues;
    };
    const Offset member =
        find_offset({0, 8 * std::ssize(before)}, 8, [&](int64_t at) { return moved_queues(before[at]).size() == 2; });
    if (member) {
        const std::vector<int64_t> queues = moved_queues(before[*member]);
        probe.layout.set(cell_free_queues, member);
        probe.layout.set(cell_queues_stride, queues[1] - queues[0]);
    }
}

}  // namespace

void learn_shm(ProbeContext& probe) {
    if (!probe.learner_says(probe.layout.find(has_shared_memory) == 1))
        return;
    // MPI_COMM_WORLD has the first VCI, and its duplicates get further ones if there are any.
    std::vector<std::optional<Address>> inboxes;
    for (const Comm& comm : std::span(probe.ranks.comms()).first(3))
        inboxes.push_back(find_inbox(probe, comm).only());
    std::vector<ProbeContext::Send> sends;
    for (int pair = 0; pair < 4; ++pair)
        sends.insert(sends.end(), {small_synchronous, large_standard});
    const auto arrivals = probe.send_unexpected(neighbour_rank, sends);
    probe.on_learner([&] {
        const Samples receives = post_receives(probe);
        probe.set_root(inbox, inboxes.front());
        for (size_t i = 1; i < inboxes.size(); ++i)
            probe.set_stride(inbox_vci_stride, inbox, inboxes[i], receives[i].vci);
        learn_matching(probe, receives, arrivals);
        learn_sends(probe);
    });
    learn_free_queues(probe);
}

}  // namespace mqdump::probe
