// Reads the posted and unexpected lists of ch4's active messages. A request keeps its envelope in MPIDIG_req_t, which
// points to an extension, MPIDIG_req_ext_t.

#include <algorithm>

#include "transports/shm/shapes.hpp"
#include "transports/transports.hpp"

namespace mqdump::dll {
namespace {

using enum Field;

constexpr DataFields data_fields{generic_buffer, generic_count, generic_datatype};

class ActiveMessages {
public:
    explicit ActiveMessages(Scan& scan) : scan_(scan), layout_(scan.layout) {}

    void read() {
        const bool was_intact = !scan_.damage();
        bool all_vcis_seen = true;
        std::vector<Request*> arrived;
        for (const int32_t vci : scan_.requests.vcis()) {
            if (vci > 0 && !layout_.has(generic_vci_stride)) {
                all_vcis_seen = false;
                break;
            }
            const int64_t distance = vci == 0 ? 0 : vci * layout_[generic_vci_stride];
            order_ = 0;
            scan_.for_each_listed(scan_.root(generic_posted) + distance, request_kind::receive,
                                  [&](Request& request) { add_posted(request); });
            scan_.for_each_listed(scan_.root(generic_unexpected) + distance, request_kind::receive,
                                  [&](Request& request) { arrived.push_back(&request); });
        }
        // Behind a tear in a list, a waiting receive would look like a matched one.
        const bool lists_are_whole = all_vcis_seen && was_intact && !scan_.damage();
        std::vector<Request*> matched;
        scan_.for_each_unhandled(
            [&](const Request& r) {
                return !r.complete && r.on_host_path && (r.kind == request_kind::receive || scan_.is_probed(r));
            },
            [&](Request& request) {
                request.handled = true;
                if (scan_.is_probed(request))
                    arrived.push_back(&request);
                else if (lists_are_whole)
                    matched.push_back(&request);
            });
        add_with_extensions(arrived, matched);

        if (all_vcis_seen)
            scan_.host.whole_queues = all_queues;
    }

private:
    mqdump_operation envelope(const Request& request, const Communicator& comm, mqs_op_class queue) const {
        mqdump_operation operation = blank_operation(comm, queue, mqdump_path_host);
        operation.peer = or_wildcard(request.record.i32(layout_[generic_source]));
        operation.tag = or_wildcard(request.record.i32(layout_[generic_tag]));
        return operation;
    }

    /// Hides the partner that an MPI_ANY_SOURCE receive has on the network, and returns the partner's operation.
    const mqdump_operation* hide_partner(const Request& request) {
        const Address address = layout_.has(generic_twin) ? request.record.pointer(layout_[generic_twin]) : Address();
        if (!address)
            return nullptr;
        Request* partner = scan_.requests.at(address);
        if (partner == nullptr || partner == &request ||
            partner->record.pointer(layout_[generic_twin]) != request.address()) {
            if (request.listed)
                scan_.note({"a wildcard receive has lost its twin", request.address()});
            return nullptr;
        }
        partner->handled = true;
        if (partner->operation != nullptr)
            partner->operation->is_hidden = true;
        return partner->operation;
    }

    void add_posted(Request& request) {
        const Communicator& comm = scan_.required_communicator(request);
        mqdump_operation operation = envelope(request, comm, mqs_pending_receives);
        Scan::set_context(operation, comm, scan_.context_of(request, generic_context));
        scan_.set_data(operation, request, data_fields);
        // Wildcard receives are on both paths' lists, which is all that ties the two orders together.
        if (const mqdump_operation* partner = operation.peer == MQDUMP_ANY ? hide_partner(request) : nullptr) {
            order_ = partner->order;
            operation.state = partner->state;
        }
        operation.order = order_;
        scan_.keep(operation, &request);
    }

    Address extension_of(const Request& request) const { return request.record.pointer(layout_[generic_extension]); }

    void add_with_extensions(const std::vector<Request*>& arrived, const std::vector<Request*>& matched) {
        std::vector<Address> addresses;
        for (const auto* list : {&arrived, &matched})
            for (const Request* request : *list)
                addresses.push_back(extension_of(*request));
        const Gathered extensions(scan_.target, std::move(addresses), layout_[extension_flags] + 8);
        const auto each = [&](const std::vector<Request*>& list, auto describe) {
            for (Request* request : list)
                scan_.attempt([&] {
                    const auto extension = extensions.at(extension_of(*request));
                    if (!extension)
                        throw Damage::unreadable_at(extension_of(*request));
                    describe(*request, *extension);
                });
        };
        each(arrived, [&](Request& request, const Record& extension) { add_arrived(request, extension); });

        // A receive that finds its message waiting may leave the work to the message's request, and stay blank itself.
        // MPIDIG_rreq_t.match_req, which follows peer_req_ptr, then points to that receive.
        std::map<const Request*, const Request*> working_for;
        each(matched, [&](Request& request, const Record& extension) {
            if ((extension.u64(layout_[extension_flags]) & shm::status::matched) != 0)
                if (Request* user = scan_.requests.at(
                        extension.pointer(layout_[extension_peer_request] + scan_.target.pointer_size()))) {
                    user->listed = true;
                    working_for[&request] = user;
                }
        });
        each(matched, [&](Request& request, const Record& extension) {
            if (request.listed)
                return;
            add_matched(request, extension);
            if (const auto user = working_for.find(&request); user != working_for.end() && request.operation != nullptr)
                request.operation->handle = user->second->record.u32(object_header::handle);
        });
    }

    /// The sender's request is recorded only for messages that need an answer; otherwise the field is stale.
    void link_to_sender(mqdump_operation& operation, const Record& extension) const {
        const uint64_t flags = extension.u64(layout_[extension_flags]);
        if ((flags & (shm::status::sender_is_synchronous | shm::status::rendezvous)) != 0)
            operation.peer_request = extension.pointer(layout_[extension_peer_request]).value();
        if ((flags & shm::status::sender_is_synchronous) != 0 && operation.queue == mqs_unexpected_messages)
            operation.flags |= mqdump_flag_synchronous;
    }

    void add_arrived(Request& request, const Record& extension) {
        const int32_t context = scan_.context_of(request, generic_context);
        const Communicator& comm = scan_.communicators.receiving_on(context);
        mqdump_operation operation = envelope(request, comm, mqs_unexpected_messages);
        Scan::set_context(operation, comm, context);
        operation.bytes = request.record.word(layout_[generic_count]);
        link_to_sender(operation, extension);
        if (scan_.is_probed(request))
            mark_probed(operation);
        scan_.keep(operation, &request);
    }

    void add_matched(Request& request, const Record& extension) {
        hide_partner(request);
        const Communicator* comm = scan_.communicator_of(request);
        if (comm == nullptr) {
            if ((extension.u64(layout_[extension_flags]) & (shm::status::unexpected | shm::status::matched)) ==
                shm::status::unexpected)
                throw Damage{"an unexpected message is on no list", request.address()};
            return;  // a message whose header is still being handled
        }
        mqdump_operation operation = envelope(request, *comm, mqs_pending_receives);
        operation.state = mqdump_state_matched;
        // From 5.0 an IPC transfer, which copies straight between address spaces, overwrites the context.
        const int32_t context = scan_.context_of(request, generic_context);
        if ((context & ~context_bits::collective) == comm->receive_context)
            Scan::set_context(operation, *comm, context);
        else
            operation.flags |= mqdump_flag_maybe_collective;
        if ((extension.u64(layout_[extension_flags]) & shm::status::unexpected) == 0)
            scan_.set_data(operation, request, data_fields);
        link_to_sender(operation, extension);
        scan_.keep(operation, &request);
    }

    Scan& scan_;
    const Layout& layout_;
    uint64_t order_ = 0;
};

mqdump_transport describe(const Scan& scan) {
    const bool is_readable = scan.layout.has(generic_posted, generic_unexpected, generic_mark);
    const mqdump_queue_support queue = read_with(generic_posted, is_readable ? shows_all : nullptr);
    const Field of_sends = scan.layout.has(send_transfer) ? send_transfer : generic_posted;
    const mqdump_queue_support sends =
        !is_readable || scan.has_debugger_lists()
            ? read_with(of_sends, is_readable ? shows_all : nullptr)
            : read_with(of_sends, "peer, tag and size, once the receiver has seen the message",
                        "read the whole job, not one rank; or build MPICH with --enable-debuginfo");
    return {
        .name = "shared memory", .arrivals_key = info_of(generic_shows_arrivals).key, .queues = {sends, queue, queue}};
}

}  // namespace

void find_active_messages(Scan& scan) {
    const Layout& layout = scan.layout;
    if (layout.find(has_shared_memory) == 1) {
        scan.host.transport = describe(scan);
        scan.inbox = mqdump_inbox_unknown;
    }
    if (!layout.has(generic_mark))
        return;
    scan.host.claims =
        mqdump_claim_posting_order | mqdump_claim_blocked_sends_listed | mqdump_claim_receiver_names_send;
    if (layout.has(generic_datatype))
        scan.host.send_datatype = scan.host.receive_datatype = generic_datatype;
    for (Request& request : scan.requests.all())
        request.on_host_path = request.record.i32(layout[generic_mark]) == shm::active_message_mark;
}

void read_active_messages(Scan& scan) {
    if (scan.layout.has(generic_posted, generic_unexpected, request_next, generic_mark, generic_source, generic_tag,
                        generic_context, generic_buffer, generic_count, generic_datatype, generic_extension,
                        extension_flags, extension_peer_request))
        ActiveMessages(scan).read();
}

}  // namespace mqdump::dll
