// Reads UCX's sends, from ucp_request_t.send. They are on no list.

#include "mpich/address_table.hpp"
#include "transports/ucx/ucx.hpp"
#include "ucx/requests.hpp"

namespace mqdump::dll::ucx {
namespace {

using enum Field;

void add_send(Scan& scan, AddressTable& endpoints, const Pair& pair) {
    const Send send(scan.layout, pair.record);
    const Envelope envelope(scan.layout, send.tag());
    const uint64_t endpoint = send.endpoint().value();
    Communicator* const named = scan.communicator_of(*pair.mpi);

    std::vector<Communicator*> fitting;
    if (!send.may_have_null_address())
        fitting = scan.communicators.sending_on(envelope.context);
    std::erase_if(fitting, [&](const Communicator* comm) {
        return comm->rank != envelope.source || (named != nullptr && comm != named);
    });
    const Communicator* const by_envelope = endpoints.one_that_reaches(std::move(fitting), endpoint, pair.mpi->vci);
    const bool has_envelope = by_envelope != nullptr;
    if (has_envelope && envelope.is_protocol)
        return;

    const Communicator& comm = has_envelope ? *by_envelope : named != nullptr ? *named : scan.communicators.unknown();
    mqdump_operation operation = blank_operation(comm, mqs_pending_sends, mqdump_path_network);
    operation.peer = endpoints.peer(comm, endpoint, pair.mpi->vci);
    if (has_envelope) {
        Scan::set_context(operation, comm, envelope.context);
        operation.tag = envelope.tag;
    } else {
        operation.state = mqdump_state_matched;
        operation.flags |= mqdump_flag_maybe_collective;
    }
    send.describe(operation);
    scan.keep(operation, pair.mpi);
}

}  // namespace

void read_sends(Scan& scan, std::span<const Pair> sends) {
    if (!scan.layout.has(ucx_send_endpoint, ucx_send_tag))
        return;
    AddressTable endpoints(scan, {ucx_address_tables, ucx_address_first, ucx_address_stride, ucx_address_vci_stride});
    for (const Pair& pair : sends) {
        pair.mpi->handled = true;
        // The request records how far a long transfer has come.
        scan.movement.add(pair.record.bytes());
        scan.attempt([&] { add_send(scan, endpoints, pair); });
    }
    scan.network.whole_queues |= 1 << mqs_pending_sends;
}

}  // namespace mqdump::dll::ucx
