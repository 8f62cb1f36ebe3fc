// The requests that Open MPI makes out of several messages of the PML's.

#include "openmpi/scan.hpp"

namespace mqdump::dll::openmpi {
namespace {

using enum Field;

Copy list_at(const Scan& scan, Address address) {
    return scan.target.read(address, ompi::list::size);
}

void add_collective(Scan& scan, const Communicator& comm, Address request, uint8_t state, bool is_persistent) {
    mqdump_operation operation = blank_operation(comm, mqs_pending_receives, mqdump_path_none);
    operation.request = operation.handle = request.value();
    operation.state = state;
    operation.flags =
        mqdump_flag_collective | mqdump_flag_whole_collective | (is_persistent ? mqdump_flag_persistent : 0);
    scan.operations.push_back(operation);
}

void read_libnbc(Scan& scan, Address component) {
    const Layout& layout = scan.layout;
    const auto state = layout.find(ompi_request_state);
    const auto is_persistent = [&](const Record& request) {
        return state && request.unsigned_at(*state + ompi::request::is_persistent - ompi::request::state, 1) != 0;
    };
    for_each_item(scan.target, list_at(scan, component + layout[ompi_nbc_requests]), layout[ompi_nbc_comm] + 8,
                  [&](const Record& request) {
                      add_collective(scan, scan.communicator_at(request.pointer(layout[ompi_nbc_comm])),
                                     request.address(), mqdump_state_pending, is_persistent(request));
                  });
    if (!state || !layout.has(ompi_nbc_pool))
        return;
    const FreeList pool(scan, component + layout[ompi_nbc_pool]);
    for (const Record& request : pool.items())
        if (request.i32(*state) == ompi::request::inactive && is_persistent(request))
            // It may have outlived its communicator.
            if (const Communicator* comm = scan.find_communicator(request.pointer(layout[ompi_nbc_comm])))
                add_collective(scan, *comm, request.address(), mqdump_state_inactive, true);
}

}  // namespace

void read_nonblocking_collectives(Scan& scan) {
    if (!scan.layout.has(ompi_coll_components, ompi_nbc_requests, ompi_nbc_comm))
        return;
    for_each_item(scan.target, list_at(scan, scan.root(ompi_coll_components)), ompi::item::size + 8,
                  [&](const Record& item) {
                      if (const Address component = item.pointer(ompi::item::size);
                          name_of_component(scan.target, component) == "libnbc")
                          read_libnbc(scan, component);
                  });
}

// A request's schedule is no use: progress takes it apart, again and again, to look at it.
void join_exchanges(Scan& scan) {
    const Layout& layout = scan.layout;
    if (!layout.has(ompi_comm_requests, ompi_request_context))
        return;
    std::map<Address, Address> owners;
    const auto add = [&](const Record& request) {
        const Address context = request.pointer(layout[ompi_request_context]);
        for (const auto& [type, requests] :
             {std::pair(ompi_exchange_class, ompi_exchange_requests), {ompi_replace_class, ompi_replace_requests}})
            if (context && layout.has(type, requests) && scan.target.read_pointer(context) == scan.root(type))
                for (const int64_t place : {0, 8})
                    owners[scan.target.read_pointer(context + layout[requests] + place)] = request.address();
    };
    for_each_item(scan.target, list_at(scan, scan.root(ompi_comm_requests)), layout[ompi_request_context] + 8, add);
    owners.erase(Address());
    for (mqdump_operation& operation : scan.operations)
        if (const auto owner = owners.find(Address(operation.handle)); owner != owners.end())
            operation.handle = owner->second.value();
}

// The parts travel on communicators of the component's own. The first message of all takes the program's communicator
// and tag, and has its buffer inside the request.
bool hide_partitions(Scan& scan) {
    if (!scan.layout.has(ompi_part_comm, ompi_part_setup_comm, ompi_part_sends, ompi_part_receives))
        return false;
    const FreeList sends(scan, scan.root(ompi_part_sends));
    const FreeList receives(scan, scan.root(ompi_part_receives));
    const std::array own = {scan.target.read_pointer(scan.root(ompi_part_comm)),
                            scan.target.read_pointer(scan.root(ompi_part_setup_comm))};
    const size_t hidden = std::erase_if(scan.operations, [&](const mqdump_operation& operation) {
        const Address buffer(operation.buffer);
        return std::ranges::contains(own, scan.communicators[static_cast<size_t>(operation.communicator)].address) ||
               sends.contains(buffer) || receives.contains(buffer);
    });
    return hidden > 0 || own.front();
}

}  // namespace mqdump::dll::openmpi
