#include "transports/ucx/ucx.hpp"

#include "transports/transports.hpp"
#include "ucx/interfaces.hpp"

namespace mqdump::dll {
namespace {

using enum Field;

/// The ucp_tag_match_t of each VCI's worker; none if another netmod is in use.
std::vector<Address> matching_states(const Scan& scan) {
    std::vector<Address> states;
    const int64_t most = scan.layout.has(ucx_worker_stride) ? most_vcis : 1;
    for (int64_t vci = 0; vci < most; ++vci) {
        const int64_t distance = vci == 0 ? 0 : vci * scan.layout[ucx_worker_stride];
        const Address worker = scan.target.read_pointer(scan.root(ucx_workers) + distance);
        if (!worker)
            break;
        states.push_back(worker + scan.layout[ucx_matching]);
    }
    return states;
}

mqdump_transport describe(const Layout& layout) {
    return {.name = "UCX",
            .arrivals_key = info_of(ucx_shows_arrivals).key,
            .queues = {read_with(ucx_send_tag, layout.has(ucx_send_tag, ucx_address_stride) ? shows_all : nullptr),
                       read_with(ucx_receive_tag, layout.has(ucx_receive_tag) ? shows_all : nullptr),
                       read_with(ucx_header, layout.has(ucx_header) ? shows_all : nullptr)}};
}

void read_arrivals(Scan& scan, std::span<const Address> matching) {
    auto& arrivals = scan.network.arrivals;
    arrivals.are_shown = scan.layout.has(ucx_shows_arrivals) && scan.requests.vcis().size() <= matching.size();
    for (const Address state : matching) {
        const ucx::Interfaces interfaces = ucx::read_interfaces(scan, state - scan.layout[ucx_matching], scan.movement);
        arrivals.are_shown &= interfaces.are_counted;
        arrivals.use_tcp |= interfaces.use_tcp;
    }
}

}  // namespace

void read_ucx(Scan& scan) {
    const Layout& layout = scan.layout;
    if (!layout.has(ucx_workers, ucx_matching, ucx_handle, ucx_start, ucx_source_shift, ucx_largest_tag))
        return;
    const std::vector<Address> matching = matching_states(scan);
    if (matching.empty())
        return;
    scan.network.transport = describe(layout);
    scan.network.claims = mqdump_claim_posting_order;

    const auto start_of = [&](const Request& request) {
        return request.record.pointer(layout[ucx_handle]) + layout[ucx_start];
    };
    std::vector<Request*> candidates;
    std::vector<Address> addresses;
    for (Request& request : scan.requests.all())
        if (!request.handled && !request.complete && request.is_message() && !request.on_host_path) {
            candidates.push_back(&request);
            addresses.push_back(start_of(request));
        }
    const int64_t handle = -layout[ucx_start];
    const Gathered records(scan.target, std::move(addresses), handle + scan.target.pointer_size());

    // The handle may be left over from the slot's last user. It counts only if UCX's request points back at this one:
    // a send's from the word at the handle, and a receive's from its user data.
    std::vector<ucx::Pair> sends;
    std::vector<ucx::Pair> receives;
    for (Request* request : candidates) {
        const auto record = records.at(start_of(*request));
        // Whatever UCX works on has a reference from UCX as well as from the program.
        if (!record && request->record.i32(object_header::references) > 1)
            scan.note(Damage::unreadable_at(start_of(*request)));
        if (!record || (record->u32(ucp::request::flags) & ucp::request_flag::finished) != 0)
            continue;
        const bool is_send = request->kind == request_kind::send;
        if (record->pointer(is_send ? handle : ucp::request::user_data) == request->address())
            (is_send ? sends : receives).push_back({request, *record});
    }

    scan.attempt([&] { ucx::read_sends(scan, sends); });
    scan.attempt([&] { ucx::read_receives(scan, receives, matching); });
    scan.attempt([&] { ucx::read_unexpected(scan, matching); });
    read_arrivals(scan, matching);
    if (scan.requests.vcis().size() > matching.size())
        scan.network.whole_queues &= ~(1 << mqs_unexpected_messages);
}

}  // namespace mqdump::dll
