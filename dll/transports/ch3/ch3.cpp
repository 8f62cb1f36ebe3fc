// Reads ch3's two lists, and the envelope that each of its requests keeps in MPIDI_Request.

#include "mpich/rank_maps.hpp"
#include "transports/ch3/shapes.hpp"
#include "transports/transports.hpp"

namespace mqdump::dll {
namespace {

using enum Field;

constexpr DataFields data_fields{ch3_buffer, ch3_count, ch3_datatype};

mqdump_operation envelope(const Scan& scan, const Request& request, const Communicator& comm, mqs_op_class queue) {
    const Layout& layout = scan.layout;
    mqdump_operation operation = blank_operation(comm, queue, mqdump_path_network);
    operation.peer = or_wildcard(request.record.signed_at(layout[ch3_peer], scan.rank_width));
    operation.tag = or_wildcard(request.record.i32(layout[ch3_tag]));
    Scan::set_context(operation, comm, scan.context_of(request, ch3_context));
    if (layout.has(ch3_state)) {
        const ch3::State state(request.record.u32(layout[ch3_state]));
        if (queue == mqs_pending_sends ? state.type == ch3::State::Type::synchronous_send
                                       : queue == mqs_unexpected_messages && state.sender_is_synchronous)
            operation.flags |= mqdump_flag_synchronous;
    }
    return operation;
}

/// Whether a receive has been matched says where it belongs, and so shows a list that skips it or strays into it. None
/// if the layout cannot tell.
std::optional<bool> has_message(const Scan& scan, const Request& request) {
    if (!scan.layout.has(ch3_state))
        return std::nullopt;
    return ch3::State(request.record.u32(scan.layout[ch3_state])).protocol != ch3::State::Protocol::none;
}

void add_arrived(Scan& scan, Request& request) {
    if (has_message(scan, request) == false)
        throw Damage{"an unexpected message is empty", request.address()};
    const Communicator& comm = scan.communicators.receiving_on(scan.context_of(request, ch3_context));
    mqdump_operation operation = envelope(scan, request, comm, mqs_unexpected_messages);
    operation.bytes = scan.bytes_in_status(request);
    if (scan.is_probed(request))
        mark_probed(operation);
    scan.keep(operation, &request);
}

void add_posted(Scan& scan, Request& request) {
    if (has_message(scan, request) == true)
        throw Damage{"a waiting receive has a message", request.address()};
    mqdump_operation operation = envelope(scan, request, scan.required_communicator(request), mqs_pending_receives);
    scan.set_data(operation, request, data_fields);
    scan.keep(operation, &request);
}

/// Sends are on no list, and neither are receives that have met their message.
void add_unlisted(Scan& scan, Request& request) {
    request.handled = true;
    const Communicator* comm = scan.communicator_of(request);
    const bool is_send = request.kind == request_kind::send;
    if (!is_send && (comm == nullptr || !request.complete) && has_message(scan, request) == (comm == nullptr))
        throw Damage{"a waiting receive or message is on no list", request.address()};
    if (comm == nullptr)
        return;  // a control packet, or one-sided traffic
    // A receive that ended without a message, as one from MPI_PROC_NULL does, never had its envelope filled in.
    if (request.complete && !is_send && !scan.is_cancelled(request) &&
        request.record.i32(scan.layout[request_status] + scan.abi.status.source) < 0)
        return;
    if (is_send && request.record.signed_at(scan.layout[ch3_peer], scan.rank_width) < 0)
        return;

    mqdump_operation operation = envelope(scan, request, *comm, queue_of(request));
    if (!is_send && !scan.is_cancelled(request))
        scan.set_from_status(operation, request);
    // A finished request no longer holds on to its datatype, whose slot may have been used again.
    if (!request.complete || Handle(request.record.u32(scan.layout[ch3_datatype])).storage() == Handle::builtin) {
        const int64_t received = operation.bytes;
        scan.set_data(operation, request, data_fields);
        if (request.complete && received >= 0)
            operation.bytes = received;
    }
    if (request.complete)
        operation.state = scan.is_cancelled(request) ? mqdump_state_cancelled : mqdump_state_complete;
    else if (!is_send)
        operation.state = mqdump_state_matched;
    scan.keep(operation, &request);
}

}  // namespace

void read_ch3(Scan& scan) {
    const Layout& layout = scan.layout;
    if (!is_ch3(layout))
        return;
    const bool is_readable = layout.has(ch3_posted, ch3_unexpected, request_next, ch3_tag, ch3_peer, ch3_context,
                                        ch3_buffer, ch3_count, ch3_datatype);
    const mqdump_queue_support queue = read_with(ch3_posted, is_readable ? shows_all : nullptr);
    scan.network.transport = {
        .name = "ch3", .arrivals_key = info_of(ch3_shows_arrivals).key, .queues = {queue, queue, queue}};
    // MPIDI_Message_match_parts_t.rank is 16 bits wide unless MPICH was configured for 32. The context follows it.
    if (layout.has(ch3_peer, ch3_context))
        scan.rank_width = layout[ch3_context] - layout[ch3_peer];
    if (!is_readable)
        return;
    scan.network.claims = mqdump_claim_posting_order;
    scan.self.whole_queues = scan.host.whole_queues = scan.network.whole_queues = all_queues;
    scan.inbox = mqdump_inbox_unknown;

    const bool was_intact = !scan.damage();
    scan.for_each_listed(scan.root(ch3_posted), request_kind::receive,
                         [&](Request& request) { add_posted(scan, request); });
    scan.for_each_listed(scan.root(ch3_unexpected), request_kind::receive,
                         [&](Request& request) { add_arrived(scan, request); });
    // Behind a tear in a list, a waiting receive would look like a matched one.
    const bool lists_are_whole = was_intact && !scan.damage();
    scan.for_each_unhandled([&](const Request& request) { return scan.is_probed(request); },
                            [&](Request& request) { add_arrived(scan, request); });
    scan.for_each_unhandled([](const Request& request) { return request.is_message(); },
                            [&](Request& request) {
                                if (lists_are_whole || request.kind == request_kind::send)
                                    add_unlisted(scan, request);
                                request.handled = true;
                            });
    // ch3's inboxes are not read. They need not be: whatever it takes from them moves its count of completions.
    if (scan.layout.has(ch3_completions)) {
        scan.movement.add(scan.target.read(scan.root(ch3_completions), 4).bytes());
        scan.inbox = mqdump_inbox_empty;
        scan.host.arrivals.are_shown = scan.network.arrivals.are_shown = scan.layout.has(ch3_shows_arrivals);
    }
}

}  // namespace mqdump::dll
