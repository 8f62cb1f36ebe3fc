// Finds UCX's worker and requests under Open MPI's ucx PML. A handle points just past UCX's request.

#include "learn/probe/openmpi/objects.hpp"
#include "learn/probe/ucx.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

constexpr int64_t largest_request = 512;

Samples inside_ucx(Samples samples) {
    for (Sample& sample : samples)
        sample.blob = Blob(Address(sample.request) - largest_request, largest_request);
    return samples;
}

/// The layout counts back from the handle.
Offset from_handle(Offset inside) {
    return inside.transform([](int64_t at) { return at - largest_request; });
}

uint64_t envelope(const Layout& layout, const Comm& comm, int source, int tag) {
    return static_cast<uint64_t>(tag) << ompi::ucx_tag::tag_shift |
           static_cast<uint64_t>(source) << ompi::ucx_tag::source_shift |
           static_cast<uint64_t>(read_int(Address(comm.handle) + layout[ompi_comm_index]));
}

Address worker_of(const Probe& probe) {
    return read_pointer(read_pointer(probe.root(ompi_pml)) + probe.layout[ompi_ucx_worker]);
}

void learn_worker(OpenMpiProbe& probe) {
    Layout& layout = probe.layout;
    // With a wildcard tag, receives share one queue in every release.
    Samples queue;
    for (const Comm& comm : std::span(probe.ranks.comms()).subspan(1, 4)) {
        Message message = probe.random_message(comm, remote_ranks[0]);
        message.tag = mpi_any_tag;
        queue.push_back(probe.post(message, "Irecv"));
    }
    queue = inside_ucx(queue);
    layout.set(ucx_receive_link, from_handle(find_ucx_link(queue)));
    const auto find_queue = [&](Address worker) {
        return find_ucx_queue(worker, Address(queue.front().request) + layout[ucx_receive_link],
                              Address(queue.back().request) + layout[ucx_receive_link]);
    };
    probe.set_root_at(ompi_pml, "mca_pml");
    const Address function = read_pointer(probe.root(ompi_pml));
    // ucp_request_t.recv.worker points to it too.
    const std::optional<Address> place =
        Statics(segments_of(function).variables).find_pointer([&](Address worker, Address /*place*/) {
            return !find_pointer(queue[0].blob, worker).empty() && !find_queue(worker).empty();
        });
    if (place) {
        layout.set(ompi_ucx_worker, *place - function);
        layout.set(ucx_matching, find_queue(read_pointer(*place)));
    }
    cancel_all(queue);
}

void learn_receives(OpenMpiProbe& probe) {
    Layout& layout = probe.layout;
    Samples receives = probe.post_to_remote_ranks("Irecv");
    const Comm& world = probe.ranks.world();
    receives.push_back(probe.post(make_message(world, remote_ranks[0], 1234, 17, probe.ranks.strided_type()), "Irecv"));
    receives = inside_ucx(receives);
    layout.set(ucx_receive_tag, from_handle(find_field(receives, 8, [&](const Sample& s) {
                   return envelope(layout, *s.message.comm, peer_of(s), tag_of(s));
               })));
    layout.set(ucx_receive_bytes, from_handle(find_field(receives, 8, bytes_of)));
    layout.set(ucx_receive_buffer, from_handle(find_field(receives, 8, buffer_of)));

    Word handle = probe.random_message(world, remote_ranks[0]).post("Recv_init");
    mpi("Start", &handle);
    const Blob parent = read_object(Address(handle));
    const auto find_parent = [&](int64_t child) {
        return find_pointer(read_object(parent.pointer(child)), parent.address());
    };
    layout.set(ompi_ucx_child, find_offset({ompi::item::size, parent.size()}, 8, [&](int64_t at) {
                   return is_a("ompi_request_t", parent.pointer(at)) && !find_parent(at).empty();
               }));
    layout.set(ompi_ucx_parent, find_parent(layout[ompi_ucx_child]));
}

/// ucp_worker.req_mp, to which the word before each request points, and the list of its chunks.
void learn_pool(OpenMpiProbe& probe, const Samples& samples) {
    namespace shape = ucs::pool;
    Layout& layout = probe.layout;
    const Address worker = worker_of(probe);
    const auto holds = [](Address chunk, Address element, const Blob& data) {
        const int64_t alignment = data.i32(shape::alignment);
        const int64_t stride = (data.i32(shape::element_size) + alignment - 1) & -alignment;
        const int64_t distance = element - read_pointer(chunk + shape::elements);
        return stride > 0 && distance >= 0 && distance % stride == 0 &&
               distance / stride < read_int(chunk + shape::element_count);
    };
    const Blob& newest = samples.back().blob;
    const auto find_chunks = [&](int64_t header) {
        const Blob data(read_pointer(newest.pointer(header) + shape::data), 128);
        return find_offset({0, data.size()}, 8,
                           [&](int64_t at) { return holds(data.pointer(at), newest.address() + header, data); });
    };
    const Offset header = common_offset(samples, 8, [&](const Sample& s, int64_t at) {
                              return s.blob.pointer(at) > worker && s.blob.pointer(at) < worker + layout[ucx_matching];
                          }).where([&](int64_t at) { return !find_chunks(at).empty(); });
    if (!header)
        return;
    layout.set(ucx_start, from_handle(*header + shape::element_header));
    layout.set(ompi_ucx_pool, newest.pointer(*header) - worker);
    layout.set(ompi_ucx_chunks, find_chunks(*header));
}

void learn_sends(OpenMpiProbe& probe) {
    Layout& layout = probe.layout;
    Samples sends = probe.post_to_remote_ranks("Issend");
    for (const int remote : remote_ranks) {
        const Message like = probe.random_message(probe.ranks.world(), remote);
        sends.push_back(probe.post(make_message(*like.comm, remote, like.tag, like.count << 16, like.type), "Isend"));
    }
    learn_pool(probe, inside_ucx(sends));
    std::vector<Holder> processes;
    for (Sample& s : sends) {
        s.blob = Blob(Address(s.request) + layout[ucx_start], -layout[ucx_start]);
        const Address group = read_pointer(Address(s.message.comm->handle) + layout[ompi_comm_remote_group]);
        processes.push_back({read_object(read_pointer(read_pointer(group + ompi::group::members) + 8 * peer_of(s))),
                             s.blob.pointer(ucp::request::endpoint)});
    }
    layout.set(ompi_ucx_endpoint, find_pointer(processes));
    set_in_ucx_request(layout, ucx_send_endpoint, ucp::request::endpoint);
    set_in_ucx_request(layout, ucx_send_tag, find_field(sends, 8, [&](const Sample& s) {
                           return envelope(layout, *s.message.comm, s.message.comm->rank, tag_of(s));
                       }));
    learn_ucx_send_data(layout, sends);
}

void learn_unexpected(OpenMpiProbe& probe, Address matching, int sender, int tag) {
    Layout& layout = probe.layout;
    const uint64_t bits = envelope(layout, probe.ranks.world(), sender, tag);
    layout.set(ucx_header, find_ucx_header(matching, bits));
    Word handle = 0;
    Status status{};
    mpi("Mprobe", sender, tag, comm_world, &handle, &status);
    const Blob message = read_object(Address(handle));
    layout.set(ompi_message_descriptor, find_offset({0, message.size()}, 8, [&](int64_t at) {
                   return read_pointer(message.pointer(at) + layout[ucx_header]) == Address(bits);
               }));
}

}  // namespace

void learn_ucx_pml(OpenMpiProbe& probe) {
    const int sender = remote_ranks[0];
    const Arrival arrival = probe.send_unexpected(sender, {{24, "Isend"}}).front();
    probe.on_learner([&] {
        learn_worker(probe);
        learn_unexpected(probe, worker_of(probe) + probe.layout[ucx_matching], sender, arrival.tag);
        learn_receives(probe);
        learn_sends(probe);
    });
    learn_ucx_counters(probe, [&] { return worker_of(probe); });
}

}  // namespace mqdump::probe
