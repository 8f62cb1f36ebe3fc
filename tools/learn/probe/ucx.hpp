// Searches in UCX's own structures, whichever MPI library uses it.
#pragma once

#include <ranges>

#include "learn/probe/probe.hpp"
#include "ucx/shapes.hpp"

namespace mqdump::probe {

/// Where each of these requests is linked to the next. Requests are used again, so a single link may be a leftover.
inline Offsets find_ucx_link(const Samples& queue) {
    return find_offset({0, queue.front().blob.size()}, 8, [&](int64_t at) {
        return std::ranges::all_of(queue | std::views::pairwise, [&](const auto& pair) {
            const auto& [request, next] = pair;
            return request.blob.pointer(at) == next.blob.address() + at;
        });
    });
}

/// Where a worker has the head and the tail of the queue that starts and ends with these links.
inline Offsets find_ucx_queue(Address worker, Address first, Address last) {
    constexpr int64_t largest_worker = 1 << 18;
    const Blob members(worker, largest_worker);
    return find_pointer(members, first).where([&](int64_t head) {
        return members.pointer(head + ucp::queue::tail) == last;
    });
}

/// Where a ucp_recv_desc_t has its message's header. The one with this tag is among the newest.
inline Offset find_ucx_header(Address matching, uint64_t tag) {
    const Address head = matching + ucp::tag_match::unexpected;
    Address link = read_pointer(head);
    for (int step = 0; step < 64 && link != head; ++step, link = read_pointer(link))
        if (const Offset header = find_pointer(Blob(link - ucp::descriptor::link, 128), Address(tag)))
            return header;
    return std::nullopt;
}

/// The layout counts the members of a ucp_request_t back from the handle.
inline void set_in_ucx_request(Layout& layout, Field field, Offset offset) {
    layout.set(field, offset ? Offset(*offset + layout[Field::ucx_start]) : std::nullopt);
}

/// The length and buffer in ucp_request_t.send. The samples hold UCX's requests.
void learn_ucx_send_data(Layout& layout, const Samples& sends);
/// Runs on every rank. Only the learner is asked for its worker.
void learn_ucx_counters(Probe& probe, const std::function<Address()>& worker);

}  // namespace mqdump::probe
