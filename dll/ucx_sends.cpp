#include <map>

#include "ucx.hpp"

namespace mqdump::dll::ucx {
namespace {

using enum Field;

// ucp_datatype_iter_t, counted from its length.
namespace iterator {
constexpr int64_t kind = -8;  ///< 0 if contiguous
constexpr int64_t progress = 8;
constexpr int64_t buffer = 16;
}  // namespace iterator

/// A send knows its destination only as an endpoint. MPICH's address table has the endpoint of each world rank.
class Endpoints {
public:
    explicit Endpoints(const Scan& scan) : scan_(scan) {}

    /// Which of a communicator's peers the endpoint leads to. Entries are far apart, so they are read only as needed.
    int32_t peer(const Communicator& comm, Address endpoint, int32_t vci) {
        const Layout& layout = scan_.layout;
        if (!layout.has(ucx_address_tables, ucx_address_first, ucx_address_stride) ||
            (vci > 0 && !layout.has(ucx_address_vci_stride)))
            return MQDUMP_UNKNOWN;
        if (!table_)
            table_ = scan_.target.read_pointer(scan_.target.read_pointer(scan_.root(ucx_address_tables)));
        const Address first =
            table_ + layout[ucx_address_first] + (vci == 0 ? 0 : vci * layout[ucx_address_vci_stride]);

        Search& search = searches_[{&comm.peers(), vci}];
        while (!search.rank_of.contains(endpoint) && search.next < comm.peers().size()) {
            const int32_t rank = search.next++;
            if (const int32_t world_rank = comm.peers().at(rank); world_rank >= 0)
                search.rank_of.emplace(entry(first + world_rank * layout[ucx_address_stride]), rank);
        }
        const auto found = search.rank_of.find(endpoint);
        return found == search.rank_of.end() ? MQDUMP_UNKNOWN : found->second;
    }

private:
    struct Search {
        int32_t next = 0;
        std::map<Address, int32_t> rank_of;
    };

    Address entry(Address place) {
        const auto found = entries_.find(place);
        return found != entries_.end() ? found->second : entries_[place] = scan_.target.read_pointer(place);
    }

    const Scan& scan_;
    Address table_;
    std::map<Address, Address> entries_;
    std::map<std::pair<const Group*, int32_t>, Search> searches_;
};

void set_data(const Layout& layout, mqdump_operation& operation, const Pair& pair) {
    if ((pair.flags() & request_flag::uses_iterator) == 0) {
        if (layout.has(ucx_send_bytes, ucx_send_buffer)) {
            operation.bytes = pair.ucp.word(pair.at(layout, ucx_send_bytes));
            operation.buffer = pair.ucp.pointer(pair.at(layout, ucx_send_buffer)).value();
        }
    } else if (layout.has(ucx_iterator_bytes)) {
        const int64_t length = pair.at(layout, ucx_iterator_bytes);
        operation.bytes = pair.ucp.word(length);
        if (pair.ucp.u32(length + iterator::kind) == 0 && operation.bytes > 0)
            operation.buffer = pair.ucp.pointer(length + iterator::buffer).value();
    }
}

/// Once the receiver asks for the data, its buffer's address takes the tag's place. An address does not decode to this
/// rank's envelope, unless it is null; then only the transfer having begun gives it away.
bool may_be_null_address(const Layout& layout, const Pair& pair) {
    return pair.ucp.u64(pair.at(layout, ucx_send_tag)) == 0 &&
           (pair.flags() & (request_flag::uses_iterator | request_flag::data_is_out)) == request_flag::uses_iterator &&
           (!layout.has(ucx_iterator_bytes) ||
            pair.ucp.word(pair.at(layout, ucx_iterator_bytes) + iterator::progress) != 0);
}

void add_send(Scan& scan, Endpoints& endpoints, const Pair& pair) {
    const Layout& layout = scan.layout;
    const Envelope envelope(layout, pair.ucp.u64(pair.at(layout, ucx_send_tag)));
    const Address endpoint = pair.ucp.pointer(pair.at(layout, ucx_send_endpoint));
    Communicator* const named = scan.communicator_of(*pair.mpi);

    // Of the communicators that send on this context, only one can hold the destination.
    std::vector<Communicator*> fitting;
    if (!may_be_null_address(layout, pair))
        fitting = scan.communicators.sending_on(envelope.context);
    std::erase_if(fitting, [&](const Communicator* comm) {
        return comm->rank != envelope.source || (named != nullptr && comm != named);
    });
    if (fitting.size() > 1)
        std::erase_if(fitting,
                      [&](const Communicator* comm) { return endpoints.peer(*comm, endpoint, pair.mpi->vci) < 0; });
    const bool has_envelope = fitting.size() == 1;
    if (has_envelope && envelope.is_protocol)
        return;

    const Communicator& comm = has_envelope       ? *fitting.front()
                               : named != nullptr ? *named
                                                  : scan.communicators.unknown();
    mqdump_operation operation = Scan::blank(comm, mqs_pending_sends, mqdump_engine_ucx);
    operation.peer = endpoints.peer(comm, endpoint, pair.mpi->vci);
    if (has_envelope) {
        Scan::set_context(operation, comm, envelope.context);
        operation.tag = envelope.tag;
    } else {
        operation.state = mqdump_state_matched;
        operation.flags |= mqdump_flag_maybe_collective;
    }
    if ((pair.flags() & request_flag::synchronous) != 0)
        operation.flags |= mqdump_flag_synchronous;
    set_data(layout, operation, pair);
    scan.keep(operation, pair.mpi);
}

}  // namespace

void read_sends(Scan& scan, std::span<const Pair> sends) {
    if (!scan.layout.has(ucx_send_endpoint, ucx_send_tag))
        return;
    Endpoints endpoints(scan);
    for (const Pair& pair : sends) {
        pair.mpi->claimed = true;
        // The request records how far a long transfer has come.
        scan.movement.add(pair.ucp.bytes());
        scan.attempt([&] { add_send(scan, endpoints, pair); });
    }
    scan.seen_on_network |= 1 << mqs_pending_sends;
}

}  // namespace mqdump::dll::ucx
