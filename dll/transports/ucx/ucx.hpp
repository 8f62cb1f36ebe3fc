// What the readers of UCX's three queues share.
#pragma once

#include "mpich/scan.hpp"
#include "ucx/tag_matching.hpp"

namespace mqdump::dll::ucx {

/// MPICH packs context, source and tag into UCX's one 64-bit tag.
struct Envelope {
    Envelope(const Layout& layout, uint64_t bits) {
        const int64_t shift = layout[Field::ucx_source_shift] & 63;
        const uint64_t below_context = bits & ((uint64_t{1} << ucp::context_shift) - 1);
        const uint64_t tag_bits = below_context & ((uint64_t{1} << shift) - 1);
        context = static_cast<int32_t>(bits >> ucp::context_shift);
        source = static_cast<int32_t>(below_context >> shift);
        tag = static_cast<int32_t>(tag_bits & 0x7fffffff);
        // The bit above the program's tags marks communicator creation. Any higher one marks a message that carries
        // part of another.
        is_protocol = tag_bits / 2 > static_cast<uint64_t>(layout[Field::ucx_largest_tag]);
    }

    int32_t context;
    int32_t source;
    int32_t tag;
    bool is_protocol;
};

/// A pending request of MPICH's, and the request of UCX's that does its work.
struct Pair {
    Request* mpi;
    Record record;  ///< the ucp_request_t, up to and including the word at the handle

    /// Layout offsets count from the handle.
    int64_t at(const Layout& layout, Field field) const { return layout[field] - layout[Field::ucx_start]; }
};

void read_sends(Scan& scan, std::span<const Pair> sends);
/// `matching` is the address of each worker's tag-matching state.
void read_receives(Scan& scan, std::span<const Pair> receives, std::span<const Address> matching);
void read_unexpected(Scan& scan, std::span<const Address> matching);

}  // namespace mqdump::dll::ucx
