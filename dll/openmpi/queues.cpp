#include "openmpi/queues.hpp"

#include "openmpi/scan.hpp"

namespace mqdump::dll::openmpi {
using enum Field;

std::optional<std::string> selected_pml(const Target& target) {
    const auto component = target.variable(ompi::selected_pml);
    return component ? std::optional(name_of_component(target, *component)) : std::nullopt;
}

bool describes_objects(const Layout& layout) {
    return layout.has(ompi_state, ompi_communicators, ompi_windows, ompi_array_entries, ompi_comm_size, ompi_comm_index,
                      ompi_comm_group, ompi_comm_remote_group, ompi_comm_local_comm, ompi_list_class,
                      ompi_list_chunks) &&
           (layout.has(ompi_comm_name) || layout.has(ompi_comm_name_pointer));
}

Queues::Queues(const Reader& reader) {
    Scan scan(reader);
    constexpr const char* advice = "run with '--mca pml ob1'";
    constexpr mqdump_queue_support hidden = read_with(ompi_state, nullptr, advice);
    scan.transport = {.why_incomplete = "Open MPI's queues can be read only over its ob1 and ucx PMLs",
                      .queues = {hidden, hidden, hidden}};
    const std::optional<std::string> pml = selected_pml(scan.target);
    if (pml == "ob1")
        scan.attempt([&] { read_ob1(scan); });
    if (pml == "ucx")
        scan.attempt([&] { read_ucx(scan); });
    scan.attempt([&] { read_nonblocking_collectives(scan); });
    scan.attempt([&] { join_exchanges(scan); });

    view_.has_unlisted_requests = true;
    scan.attempt([&] {
        const bool has_partitions = hide_partitions(scan);
        windows_.read(scan);
        view_.has_unlisted_requests = scan.whole_queues != all_queues || has_partitions || windows_.exist();
    });
    view_.windows = windows_.all().data();
    view_.window_count = windows_.all().size();
    view_.thread_level = MQDUMP_UNKNOWN;
    if (scan.layout.has(thread_level))
        Scan::if_readable([&] { view_.thread_level = scan.target.read_int(scan.root(thread_level)); });
    view_.world_rank = scan.communicators.front().rank;
    view_.world_size = scan.communicators.front().group->size();
    view_.movement = scan.movement.value();
    view_.shows_arrivals = scan.shows_arrivals;
    view_.uses_tcp = true;  // which transport reaches a peer is not read
    std::ranges::fill(view_.transports, scan.transport);
    std::ranges::fill(view_.claims, scan.claims);
    // The upper half is the same for all that one launcher has started.
    job_name_ = "ompi_" + std::to_string(scan.job >> 16) + '_' + std::to_string(scan.job & 0xffff);

    for (Communicator& comm : scan.communicators)
        comm.incomplete |= all_queues & ~scan.whole_queues;
    communicators_ = std::move(scan.communicators);
    operations_ = std::move(scan.operations);
    names_ = std::move(scan.names);
    publish(scan.damage());
}

}  // namespace mqdump::dll::openmpi
