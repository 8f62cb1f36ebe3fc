#include "openmpi/windows.hpp"

namespace mqdump::dll::openmpi {

using enum Field;

void Windows::read(Scan& scan) {
    std::vector<Address> table = read_array(scan, scan.root(ompi_windows));
    std::erase(table, Address());
    // The first is MPI_WIN_NULL.
    exist_ = table.size() > 1;
    for (size_t i = 1; i < table.size() && scan.layout.has(osc_module); ++i) {
        std::optional<mqdump_window> window;
        Scan::if_readable([&] { window = describe(scan, table[i]); });
        if (!window)
            return windows_.clear();
        windows_.push_back(*window);
    }
}

std::optional<mqdump_window> Windows::describe(Scan& scan, Address window) {
    const Target& target = scan.target;
    const Layout& layout = scan.layout;
    const Address module = target.read_pointer(window + layout[osc_module]);
    const int64_t signature = ompi::osc::signature_of(target.read(module, ompi::osc::signed_part));
    const auto group = [&](Field field) {
        const Address address = target.read_pointer(module + layout[field]);
        return address ? published(groups_.emplace_back(scan.group_at(address))) : mqdump_group{};
    };
    const auto comm = [&](Field field) {
        return scan.communicator_at(target.read_pointer(module + layout[field])).index;
    };

    if (layout.find(osc_rdma_signature) == signature &&
        layout.has(osc_rdma_comm, osc_rdma_exposed_to, osc_rdma_accessing, osc_rdma_locks)) {
        const bool has_started =
            target.read_int(module + layout[osc_rdma_accessing] + ompi::osc::sync_type) == ompi::osc::started;
        return mqdump_window{.exposed_to = group(osc_rdma_exposed_to),
                             .accessing = has_started ? group(osc_rdma_accessing) : mqdump_group{},
                             .handle = window.value(),
                             .communicator = comm(osc_rdma_comm),
                             .locks = std::clamp(target.read_int(module + layout[osc_rdma_locks]), 0, most_ranks)};
    }
    if (layout.find(osc_sm_signature) == signature && layout.has(osc_sm_comm, osc_sm_exposed_to, osc_sm_accessing))
        return mqdump_window{.exposed_to = group(osc_sm_exposed_to),
                             .accessing = group(osc_sm_accessing),
                             .handle = window.value(),
                             .communicator = comm(osc_sm_comm),
                             .locks = 0};
    return std::nullopt;
}

}  // namespace mqdump::dll::openmpi
