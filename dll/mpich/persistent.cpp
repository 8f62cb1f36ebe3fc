// The requests of MPI_Send_init, MPI_Recv_init and their like.

#include "mpich/steps.hpp"

namespace mqdump::dll {
namespace {

using enum Field;

/// A started persistent request has a child that does the work. The pair counts once, under the parent's handle.
void add_persistent(Scan& scan, Request& request) {
    const Layout& layout = scan.layout;
    const Communicator& comm = scan.required_communicator(request);
    const bool is_send = request.kind == request_kind::persistent_send;
    const int64_t peer = request.record.signed_at(layout[persistent_peer], scan.rank_width);
    request.handled = true;
    if (peer == scan.abi.proc_null)
        return;

    mqdump_operation operation =
        blank_operation(comm, is_send ? mqs_pending_sends : mqs_pending_receives, mqdump_path_none);
    operation.peer = or_wildcard(peer);
    operation.tag = or_wildcard(request.record.i32(layout[persistent_tag]));
    operation.flags = mqdump_flag_persistent;
    scan.set_data(operation, request, {persistent_buffer, persistent_count, persistent_datatype});

    const Address child_address = request.record.pointer(layout[persistent_child]);
    const Request* child = scan.requests.at(child_address);
    KeptOperation* work = child != nullptr ? child->operation : nullptr;
    if (work == nullptr) {
        // A child that finished at once is one of MPICH's builtin requests, outside the pools.
        operation.state = !child_address                        ? mqdump_state_inactive
                          : child == nullptr || child->complete ? mqdump_state_complete
                                                                : mqdump_state_pending;
        scan.keep(operation, &request);
        return;
    }
    if (work->queue != operation.queue || work->is_hidden || (work->flags & mqdump_flag_persistent) != 0 ||
        !accepts(operation.peer, work->peer) || !accepts(operation.tag, work->tag))
        throw Damage{"a persistent request points to another's operation", request.address()};
    operation.state = work->state;
    operation.path = work->path;
    operation.order = work->order;
    operation.peer_request = work->peer_request;
    operation.flags |= work->flags & mqdump_flag_synchronous;
    KeptOperation& merged = scan.keep(operation, &request);
    // The child's place in the list is what gives the matching order, and its address is what the peer knows.
    merged.request = work->request;
    *work = merged;
    merged.is_hidden = true;
    request.operation = work;
}

}  // namespace

void read_persistent(Scan& scan) {
    const Layout& layout = scan.layout;
    if (layout.has(persistent_child, persistent_peer, persistent_tag, persistent_buffer, persistent_count,
                   persistent_datatype))
        scan.for_each_unhandled(
            [](const Request& r) {
                return r.kind == request_kind::persistent_send || r.kind == request_kind::persistent_receive;
            },
            [&](Request& request) { add_persistent(scan, request); });
}

}  // namespace mqdump::dll
