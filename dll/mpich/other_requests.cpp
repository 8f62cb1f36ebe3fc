// The sends and receives that are left once the transports have described theirs.

#include "mpich/steps.hpp"

namespace mqdump::dll {
namespace {

using enum Field;

bool lacks_envelope(const Scan& scan, const Request& request) {
    const MessagePath* path = request.operation != nullptr ? scan.path(request.operation->path) : nullptr;
    return path != nullptr && path->needs_debugger_lists;
}

/// The MPIR_Debugq or MPIR_Sendq that --enable-debuginfo keeps beside each request, for those that lack an envelope.
class DebuggerEntries {
public:
    explicit DebuggerEntries(Scan& scan) : scan_(scan), entries_(scan.target, addresses(), entry_size()) {}

    /// None if the request has no entry of its own.
    std::optional<Record> of(const Request& request) const {
        const Address address = entry_address(request);
        if (!address)
            return std::nullopt;
        const auto entry = entries_.at(address);
        if (!entry)
            throw Damage::unreadable_at(address);
        return entry->pointer(scan_.layout[shadow_request]) == request.address() ? entry : std::nullopt;
    }

private:
    Address entry_address(const Request& request) const {
        const Field link = request.kind == request_kind::send ? shadow_send : shadow_receive;
        const bool needs_one = !request.handled || lacks_envelope(scan_, request);
        if (!request.is_message() || !needs_one ||
            !scan_.layout.has(link, shadow_request, shadow_tag, shadow_peer, shadow_context))
            return {};
        return request.record.pointer(scan_.layout[link]);
    }

    std::vector<Address> addresses() const {
        std::vector<Address> all;
        for (const Request& request : scan_.requests.all())
            if (const Address address = entry_address(request))
                all.push_back(address);
        return all;
    }

    int64_t entry_size() const {
        const Layout& layout = scan_.layout;
        return layout.has(shadow_count) ? layout[shadow_count] + scan_.target.pointer_size()
                                        : layout.find(shadow_context).value_or(0) + 4;
    }

    Scan& scan_;
    Gathered entries_;
};

void complete_from_entry(Scan& scan, mqdump_operation& operation, const Request& request, const Record& entry) {
    const Layout& layout = scan.layout;
    operation.peer = or_wildcard(entry.i32(layout[shadow_peer]));
    operation.tag = or_wildcard(entry.i32(layout[shadow_tag]));
    if (!layout.has(shadow_buffer, shadow_count))
        return;
    operation.buffer = entry.pointer(layout[shadow_buffer]).value();
    operation.count = std::max<int64_t>(entry.word(layout[shadow_count]), 0);
    // An entry has no datatype, but in these builds a pending request does. A send that has only its acknowledgement
    // left to wait for has let go of a derived one, whose slot may hold another by now.
    const bool is_send = operation.queue == mqs_pending_sends;
    const MessagePath* path = scan.path(operation.path);
    if (request.complete || path == nullptr)
        return;
    const std::optional<Field> field = is_send ? path->send_datatype : path->receive_datatype;
    if (!field)
        return;
    const Handle datatype(request.record.u32(layout[*field]));
    if (!is_send || datatype.storage() == Handle::builtin)
        scan.set_size(operation, operation.count, datatype);
}

// Only its communicator is sure to be a send's own. Its transport, and later the receiver's entry, may complete it.
void add_message(Scan& scan, Request& request, const std::optional<Record>& entry) {
    request.handled = true;
    const bool is_send = request.kind == request_kind::send;
    const Communicator* comm = scan.communicator_of(request);
    if (comm == nullptr && entry)
        comm = &scan.communicators.receiving_on(entry->i32(scan.layout[shadow_context]) & 0xfffff);
    if (comm == nullptr)
        comm = &scan.communicators.unknown();

    mqdump_operation operation =
        blank_operation(*comm, queue_of(request), request.on_host_path ? mqdump_path_host : mqdump_path_none);
    operation.flags |= mqdump_flag_maybe_collective;
    if (entry)
        complete_from_entry(scan, operation, request, *entry);
    if (request.complete) {
        operation.state = scan.is_cancelled(request) ? mqdump_state_cancelled : mqdump_state_complete;
        if (!is_send && !scan.is_cancelled(request))
            scan.set_from_status(operation, request);
    }
    scan.keep(operation, &request);
}

}  // namespace

void read_other_messages(Scan& scan) {
    const DebuggerEntries entries(scan);
    for (const Request& request : scan.requests.all())
        if (lacks_envelope(scan, request))
            scan.attempt([&] {
                if (const auto entry = entries.of(request))
                    complete_from_entry(scan, *request.operation, request, *entry);
            });
    // After damage, a request that no transport described may be a piece of a torn list, and is not shown.
    const bool intact = !scan.damage();
    scan.for_each_unhandled(
        [&](const Request& r) { return r.is_message() && (intact || r.kind == request_kind::send); },
        [&](Request& request) { add_message(scan, request, entries.of(request)); });
}

}  // namespace mqdump::dll
