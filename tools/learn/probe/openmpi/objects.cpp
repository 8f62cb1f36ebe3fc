// Finds Open MPI's communicators and its containers.

#include "learn/probe/openmpi/objects.hpp"

#include "learn/probe/experiments.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

struct CommSample {
    const Comm* comm;
    int32_t index;
    Blob blob;
};

std::vector<CommSample> learn_table(OpenMpiProbe& probe) {
    probe.set_root_at(ompi_communicators, "ompi_mpi_communicators");
    const Blob array = read_object(probe.root(ompi_communicators));
    probe.layout.set(ompi_array_entries, find_offset({0, array.size()}, 8, [&](int64_t at) {
                         const Blob first(array.pointer(at), 16);
                         return first.u64(0) == comm_world && first.u64(8) == comm_self;
                     }));
    const int64_t entries = probe.layout[ompi_array_entries];
    const Blob table(array.pointer(entries), 8 * int64_t{array.i32(entries + ompi::array_size)});
    std::vector<CommSample> samples;
    for (const Comm& comm : probe.ranks.comms())
        if (const Offset place = find_pointer(table, Address(comm.handle)))
            samples.push_back({&comm, static_cast<int32_t>(*place / 8), read_object(Address(comm.handle))});
    return samples;
}

void learn_comms(OpenMpiProbe& probe) {
    Layout& layout = probe.layout;
    const std::vector<CommSample> samples = learn_table(probe);
    if (samples.empty())
        return;
    const auto set = [&](Field field, int64_t step, auto fits) {
        layout.set(field, common_offset(samples, step, fits));
    };
    layout.set(ompi_comm_size, samples.front().blob.size());
    set(ompi_comm_index, 4, [](const CommSample& s, int64_t at) {
        return s.blob.i32(at) == s.index && s.blob.i32(at + ompi::comm::rank) == s.comm->rank;
    });
    set(ompi_comm_name, 1, [](const CommSample& s, int64_t at) { return s.blob.has_text(at, s.comm->name); });
    set(ompi_comm_name_pointer, 8,
        [](const CommSample& s, int64_t at) { return is_text(s.blob.pointer(at), s.comm->name); });
    // c_contextid. The block that further ids are taken from may start with a copy.
    layout.set(ompi_comm_extended_id, common_offset(samples, 8,
                                                    [](const CommSample& s, int64_t at) {
                                                        return s.blob.u64(at) == 0 &&
                                                               s.blob.u64(at + 8) == static_cast<uint64_t>(s.index);
                                                    },
                                                    {.to = layout[ompi_comm_index]})
                                          .first_of_copies());

    const auto is_group_of = [](Address group, const std::vector<int>& members) {
        return is_a("ompi_group_t", group) && read_int(group + ompi::group::count) == std::ssize(members);
    };
    set(ompi_comm_group, 8,
        [&](const CommSample& s, int64_t at) { return is_group_of(s.blob.pointer(at), s.comm->group); });
    set(ompi_comm_remote_group, 8,
        [&](const CommSample& s, int64_t at) { return is_group_of(s.blob.pointer(at), s.comm->peers()); });
    set(ompi_comm_local_comm, 8, [](const CommSample& s, int64_t at) {
        return s.comm->remote_group.empty() || is_a("ompi_communicator_t", s.blob.pointer(at));
    });
}

void learn_variables(OpenMpiProbe& probe) {
    probe.set_root_at(ompi_state, "ompi_mpi_state");
    probe.set_root_at(ompi_instances, "ompi_instance_count");
    probe.set_root_at(ompi_windows, "ompi_mpi_windows");
    probe.set_root_at(thread_level, "ompi_mpi_thread_provided");
    probe.set_root_at(ompi_messages, "ompi_message_free_list");
    const Blob list = read_object(probe.root(ompi_messages));
    probe.layout.set(ompi_list_class, find_offset({8, list.size()}, 8, [&](int64_t at) {
                         return is_a("ompi_message_t", list.address() + at);
                     }));
    probe.layout.set(ompi_list_chunks, find_lists(list));
}

}  // namespace

void bind_open_mpi() {
    for (const auto& [handle, name] : {std::pair(&comm_world, "ompi_mpi_comm_world"),
                                       {&comm_self, "ompi_mpi_comm_self"},
                                       {&comm_null, "ompi_mpi_comm_null"},
                                       {&type_byte, "ompi_mpi_byte"},
                                       {&type_int, "ompi_mpi_int"},
                                       {&op_sum, "ompi_mpi_op_sum"},
                                       {&info_null, "ompi_mpi_info_null"},
                                       {&request_null, "ompi_request_null"}})
        *handle = variable(name).value();
    byte_type.handle = type_byte;
    int_type.handle = type_int;
    tag_ub_key = 0;
    lock_exclusive = 1;
    lock_shared = 2;
    mode_no_check = 1;
    source_wildcard = ompi::any;
    handle_size = sizeof(void*);
}

std::unique_ptr<Probe> learn_open_mpi(ProbeRanks& ranks) {
    auto probe = std::make_unique<OpenMpiProbe>(ranks);
    for (const auto experiment : {learn_variables, learn_comms})
        probe->on_learner([&] { experiment(*probe); });
    if (has_selected("ob1"))
        learn_ob1(*probe);
    if (has_selected("ucx"))
        learn_ucx_pml(*probe);
    learn_one_sided(*probe);
    learn_compound_requests(*probe);
    return probe;
}

}  // namespace mqdump::probe
