// Finds the requests that Open MPI makes out of several messages: collectives, MPI_Isendrecv and partitioned ones.

#include "learn/probe/openmpi/objects.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

/// The component named libnbc on the list at this address; null if there is none.
Address libnbc_on(Address list) {
    Address item = read_pointer(list + ompi::list::first);
    for (int step = 0; step < 64 && item != list + ompi::list::sentinel; ++step) {
        if (const Address component = read_pointer(item + ompi::item::size);
            is_text(component + ompi::component_name, "libnbc"))
            return component;
        item = read_pointer(item + ompi::item::next);
    }
    return {};
}

/// No other rank joins this barrier, so it stays on ompi_coll_libnbc_component_t.active_requests.
void learn_collectives(OpenMpiProbe& probe) {
    const Blob framework(variable("ompi_coll_base_framework"), 256);
    const Offset components =
        find_lists(framework).where([&](int64_t at) { return static_cast<bool>(libnbc_on(framework.address() + at)); });
    if (!components)
        return;
    probe.set_root(ompi_coll_components, framework.address() + *components);
    const Word comm = probe.ranks.comms()[2].handle;
    const Address request(mpi_handle("Ibarrier", comm));
    const Blob component(libnbc_on(probe.root(ompi_coll_components)), 2048);
    probe.layout.set(ompi_nbc_requests, find_lists(component).where([&](int64_t at) {
        return component.pointer(at + ompi::list::first) == request;
    }));
    // Every ompi_request_t has its communicator, and libnbc keeps it once more.
    probe.layout.set(ompi_nbc_comm, find_pointer(read_object(request), Address(comm)).first_of_copies());
    probe.layout.set(ompi_nbc_pool, find_offset({0, probe.layout[ompi_nbc_requests]}, 8, [&](int64_t at) {
                         return is_a("opal_free_list_t", component.address() + at);
                     }));

    const Blob active = read_object(request);
    const Blob idle = probe.post(probe.random_message(probe.ranks.world(), neighbour_rank), "Recv_init").blob;
    constexpr int64_t is_persistent = ompi::request::is_persistent - ompi::request::state;
    probe.layout.set(ompi_request_state, find_offset({0, probe.layout[ompi_nbc_comm]}, 4, [&](int64_t at) {
                         return active.i32(at) == ompi::request::active && active.at(at + is_persistent, 1) == 0 &&
                                idle.i32(at) == ompi::request::inactive && idle.at(at + is_persistent, 1) == 1;
                     }));
}

void learn_exchange(OpenMpiProbe& probe, Word handle, const char* type, Field class_field, Field requests_field) {
    Layout& layout = probe.layout;
    const Blob request = read_object(Address(handle));
    // It is the last on its list.
    if (const Address list = request.pointer(ompi::item::next) - ompi::list::sentinel;
        probe.statics.contains(list) && is_a("opal_list_t", list))
        probe.set_root(ompi_comm_requests, list);
    const Offset place =
        find_offset({8, request.size()}, 8, [&](int64_t at) { return is_a(type, request.pointer(at)); });
    if (!place)
        return;
    layout.set(ompi_request_context, place);
    const Blob context = read_object(request.pointer(*place));
    const auto is_request = [&](int64_t at) {
        return std::ranges::any_of(
            std::array{"ompi_request_t", "mca_pml_ob1_recv_request_t", "mca_pml_ob1_send_request_t"},
            [&](const char* each) { return is_a(each, context.pointer(at)); });
    };
    probe.set_root(class_field, context.pointer(0));
    layout.set(requests_field,
               find_offset({8, context.size()}, 8, [&](int64_t at) { return is_request(at) && is_request(at + 8); }));
}

void learn_exchanges(OpenMpiProbe& probe) {
    if (find_function("Isendrecv") == nullptr)
        return;
    const Message in = probe.random_message(probe.ranks.world(), remote_ranks[0]);
    const Message out = probe.random_message(probe.ranks.world(), remote_ranks[0]);
    learn_exchange(probe,
                   mpi_handle("Isendrecv", out.buffer, out.count, out.type.handle, out.peer, out.tag, in.buffer,
                              in.count, in.type.handle, in.peer, in.tag, comm_world),
                   "ompi_isendrecv_context_t", ompi_exchange_class, ompi_exchange_requests);
    learn_exchange(probe,
                   mpi_handle("Isendrecv_replace", out.buffer, out.count, out.type.handle, out.peer, out.tag, in.peer,
                              in.tag, comm_world),
                   "ompi_isendrecv_replace_context_t", ompi_replace_class, ompi_replace_requests);
}

/// ompi_part_persist starts to make its two communicators at the first progress after the first request.
void learn_partitions(OpenMpiProbe& probe) {
    const Blob component(variable("ompi_part_persist"), 192);
    if (!probe.statics.contains(component.address()))
        return;
    probe.random_message(probe.ranks.world(), neighbour_rank).post_partitioned("Precv_init", 1);
    reinterpret_cast<void (*)()>(dlsym(mpi_library, "opal_progress"))();
    const Offsets comms = find_offset({0, component.size()}, 8, [&](int64_t at) {
        return component.u64(at) == 0 && is_a("ompi_communicator_t", read_pointer(component.address() + at));
    });
    // The two are treated alike.
    const Offset first = comms.first_of_copies();
    const Offset second = comms.where([&](int64_t at) { return at != first; });
    if (!first || !second)
        return;
    probe.set_root(ompi_part_comm, component.address() + *first);
    probe.set_root(ompi_part_setup_comm, component.address() + *second);
    probe.set_root_at(ompi_part_sends, "mca_part_base_psend_requests");
    probe.set_root_at(ompi_part_receives, "mca_part_base_precv_requests");
}

}  // namespace

void learn_compound_requests(OpenMpiProbe& probe) {
    for (const auto experiment : {learn_collectives, learn_exchanges, learn_partitions})
        probe.on_learner([&] { experiment(probe); });
}

}  // namespace mqdump::probe
