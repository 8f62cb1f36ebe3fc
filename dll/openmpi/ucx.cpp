// The ucx PML. It keeps no list of its own, so it is read from UCX's tag matching and its pool of requests.

#include <set>

#include "openmpi/scan.hpp"
#include "ucx/interfaces.hpp"
#include "ucx/requests.hpp"
#include "ucx/tag_matching.hpp"

namespace mqdump::dll::openmpi {
namespace {

using enum Field;

constexpr size_t most_receives = 1 << 24;

/// None for a communicator that this rank has not made yet, or has freed.
std::optional<mqdump_operation> with_envelope(const Scan& scan, mqs_op_class queue, uint64_t tag) {
    namespace shape = ompi::ucx_tag;
    const Communicator* comm = scan.communicator_numbered(static_cast<int32_t>(tag & shape::field));
    if (comm == nullptr)
        return std::nullopt;
    mqdump_operation operation = blank_operation(*comm, queue, mqdump_path_network);
    operation.peer = static_cast<int32_t>(tag >> shape::source_shift & shape::field);
    operation.tag = static_cast<int32_t>(static_cast<int64_t>(tag) >> shape::tag_shift);
    return operation;
}

/// The persistent request that this one works for, if there is one. A blocking receive has no Open MPI request at all,
/// and so whatever follows it counts only if it points back.
std::optional<Address> parent_of(const Scan& scan, const Record& request, Address handle) {
    const Address parent = request.pointer(handle - request.address() + scan.layout[ompi_ucx_parent]);
    bool points_back = false;
    if (parent)
        Scan::if_readable(
            [&] { points_back = scan.target.read_pointer(parent + scan.layout[ompi_ucx_child]) == handle; });
    return points_back ? std::optional(parent) : std::nullopt;
}

/// The layout counts from the handle, which points just past UCX's request and is where Open MPI's starts.
void add_receive(Scan& scan, const Record& request, Address handle) {
    const Layout& layout = scan.layout;
    const auto at = [&](Field field) { return handle - request.address() + layout[field]; };
    const int64_t tag = at(ucx_receive_tag);
    auto operation = with_envelope(scan, mqs_pending_receives, request.u64(tag));
    if (!operation)
        return;
    const uint64_t mask = request.u64(tag + ucp::request::tag_mask);
    if ((mask >> ompi::ucx_tag::source_shift & 1) == 0)
        operation->peer = MQDUMP_ANY;
    if ((mask >> ompi::ucx_tag::tag_shift & 1) == 0)
        operation->tag = MQDUMP_ANY;
    operation->order = request.u64(tag + ucp::request::sequence);
    operation->bytes = request.word(at(ucx_receive_bytes));
    if (layout.has(ucx_receive_buffer))
        operation->buffer = request.pointer(at(ucx_receive_buffer)).value();
    const std::optional<Address> parent = parent_of(scan, request, handle);
    operation->request = operation->handle = parent.value_or(handle).value();
    operation->flags = parent ? mqdump_flag_persistent : 0;
    scan.keep(*operation);
}

/// Returns their handles.
std::set<Address> read_receives(Scan& scan, Address matching) {
    const Layout& layout = scan.layout;
    const int64_t start = std::min({layout[ucx_receive_link], layout[ucx_receive_tag], layout[ucx_receive_bytes],
                                    layout.find(ucx_receive_buffer).value_or(0)});
    std::set<Address> seen;
    const auto visit = [&](Address link) {
        const Address handle = link - layout[ucx_receive_link];
        if (!seen.insert(handle).second || seen.size() > most_receives)
            throw Damage{"UCX's queue of receives is torn", link};
        const Copy request = scan.target.read(handle + start, layout[ompi_ucx_parent] + 8 - start);
        scan.attempt([&] { add_receive(scan, request, handle); });
        return request.pointer(link - request.address());
    };
    scan.movement.add(ucx::walk_wildcard_receives(scan.target, matching, visit));
    ucx::walk_other_receives(scan.target, matching, visit);
    return seen;
}

/// Finds a peer's rank from its endpoint.
class Endpoints {
public:
    explicit Endpoints(const Scan& scan) : scan_(scan) {}

    std::optional<int32_t> peer(const Communicator& comm, Address endpoint) {
        const auto [entry, is_new] = ranks_.try_emplace(comm.index);
        if (is_new)
            entry->second = read(comm);
        const auto found = entry->second.find(endpoint);
        return found == entry->second.end() ? std::nullopt : std::optional(found->second);
    }

private:
    std::map<Address, int32_t> read(const Communicator& comm) const {
        const int64_t offset = scan_.layout[ompi_ucx_endpoint];
        const std::vector<Address> processes = scan_.processes_of(comm);
        std::vector<Address> places;
        for (const Address process : processes)
            if (process)
                places.push_back(process + offset);
        const Gathered records(scan_.target, std::move(places), 8);
        std::map<Address, int32_t> ranks;
        for (size_t rank = 0; rank < processes.size(); ++rank)
            if (const auto record = records.at(processes[rank] + offset); record && record->pointer(0))
                ranks[record->pointer(0)] = static_cast<int32_t>(rank);
        return ranks;
    }

    const Scan& scan_;
    std::map<int32_t, std::map<Address, int32_t>> ranks_;  ///< by communicator
};

/// Returns false unless this request is a send that still has its envelope. Those of UCX's own have no owner to tell.
bool add_send(Scan& scan, Endpoints& endpoints, const Record& request, Address handle) {
    namespace flag = ucp::request_flag;
    const uint32_t flags = request.u32(ucp::request::flags);
    const ucx::Send send(scan.layout, request);
    if ((flags & (flag::uses_iterator | flag::sends_tag)) == 0 ||
        (flags & (flag::has_callback | flag::released)) == 0 || send.may_have_null_address())
        return false;
    auto operation = with_envelope(scan, mqs_pending_sends, send.tag());
    if (!operation)
        return false;
    const Communicator& comm = scan.communicators[static_cast<size_t>(operation->communicator)];
    const auto peer = endpoints.peer(comm, send.endpoint());
    if (operation->peer != comm.rank || !peer)
        return false;
    operation->peer = *peer;
    send.describe(*operation);
    const std::optional<Address> parent = parent_of(scan, request, handle);
    // A buffered send has its copy of the data in place of a parent.
    if (!parent && request.pointer(handle - request.address() + scan.layout[ompi_ucx_parent]))
        operation->buffer = 0;
    operation->request = request.address().value();
    operation->handle = parent.value_or(handle).value();
    operation->flags |= parent ? mqdump_flag_persistent : 0;
    scan.keep(*operation);
    return true;
}

/// One that the program has not waited for. The envelope counts only if Open MPI's status agrees with it.
void add_finished_receive(Scan& scan, const Record& request, Address handle) {
    namespace shape = ompi::request;
    const Layout& layout = scan.layout;
    if ((request.u32(ucp::request::flags) & ucp::request_flag::receives_tag) == 0 || !layout.has(ompi_request_state))
        return;
    const int64_t tag = handle - request.address() + layout[ucx_receive_tag];
    const int64_t complete = handle - request.address() + layout[ompi_request_state] - shape::state;
    auto operation = with_envelope(scan, mqs_pending_receives, request.u64(tag + ucp::request::received_tag));
    if (!operation || request.u64(complete) != shape::completed || request.i32(complete + shape::is_cancelled) != 0 ||
        request.i32(complete + shape::tag) != operation->tag ||
        request.i32(complete + shape::source) != operation->peer ||
        operation->peer >= scan.communicators[static_cast<size_t>(operation->communicator)].peers().size())
        return;
    operation->state = mqdump_state_complete;
    operation->bytes = request.word(tag + ucp::request::received_bytes);
    operation->request = operation->handle = handle.value();
    scan.keep(*operation);
}

/// Adds the sends and the finished receives, and takes the handle from each receive that is not the pool's. Returns
/// whether the pool has nothing else under way, such as a receive that has matched, whose data may move with no
/// message.
bool read_pool(Scan& scan, Address worker, std::set<Address> receives) {
    const Layout& layout = scan.layout;
    Endpoints endpoints(scan);
    bool is_all_listed = true;
    ucx::for_each_in_use(scan.target, worker + layout[ompi_ucx_pool], layout[ompi_ucx_chunks],
                         [&](const Record& request) {
                             const Address handle = request.address() - layout[ucx_start];
                             if (receives.erase(handle) != 0)
                                 return;
                             if ((request.u32(ucp::request::flags) & ucp::request_flag::completed) != 0)
                                 return add_finished_receive(scan, request, handle);
                             // It records how far a long transfer has come.
                             scan.movement.add(request.part(0, handle - request.address()).bytes());
                             is_all_listed &= add_send(scan, endpoints, request, handle);
                         });
    for (mqdump_operation& operation : scan.operations)
        if (receives.contains(Address(operation.handle)))
            operation.handle = 0;
    return is_all_listed;
}

bool describes_pool(const Layout& layout) {
    return layout.has(ompi_ucx_pool, ompi_ucx_chunks, ompi_ucx_endpoint, ucx_start, ucx_send_endpoint, ucx_send_tag);
}

std::optional<mqdump_operation> describe(const Scan& scan, const ucx::Message& message) {
    auto operation = with_envelope(scan, mqs_unexpected_messages, message.tag());
    if (operation) {
        operation->bytes = message.bytes();
        operation->flags = message.is_synchronous() ? mqdump_flag_synchronous : 0;
        if (describes_pool(scan.layout))
            operation->peer_request = message.sender_request().value();
    }
    return operation;
}

void read_unexpected(Scan& scan, Address matching) {
    ucx::for_each_unexpected(scan, matching, [&](const ucx::Message& message) {
        if (const auto operation = describe(scan, message))
            scan.keep(*operation);
    });
    // A free item links to the next, and one that has been taken to none.
    const FreeList messages(scan, scan.root(ompi_messages));
    for (const Record& item : messages.items())
        if (const Address descriptor = item.pointer(scan.layout[ompi_message_descriptor]);
            descriptor && !item.pointer(ompi::item::next))
            if (auto operation = describe(scan, ucx::Message(scan, descriptor))) {
                mark_probed(*operation);
                scan.keep(*operation);
            }
}

}  // namespace

void read_ucx(Scan& scan) {
    const Layout& layout = scan.layout;
    if (!layout.has(ompi_pml, ompi_ucx_worker, ucx_matching))
        return;
    const bool has_receives =
        layout.has(ucx_receive_link, ucx_receive_tag, ucx_receive_bytes, ompi_ucx_child, ompi_ucx_parent);
    const bool has_unexpected = layout.has(ucx_header, ompi_messages, ompi_message_descriptor);
    const bool has_sends = has_receives && describes_pool(layout);
    scan.transport = {
        .name = "UCX",
        .why_incomplete = "over UCX, Open MPI keeps no list of its blocking sends",
        .arrivals_key = info_of(ucx_shows_arrivals).key,
        .queues = {read_with(ompi_ucx_pool, has_sends ? "peer, tag and size, but not every send" : nullptr,
                             "run with '--mca pml ob1'"),
                   read_with(ucx_receive_tag, has_receives ? shows_all : nullptr),
                   read_with(ucx_header, has_unexpected ? shows_all : nullptr)}};
    const Address function = scan.target.read_pointer(scan.root(ompi_pml));
    const Address worker = scan.target.read_pointer(function + layout[ompi_ucx_worker]);
    const Address matching = worker + layout[ucx_matching];
    std::set<Address> receives;
    if (has_receives && scan.attempt([&] { receives = read_receives(scan, matching); }))
        scan.whole_queues |= 1 << mqs_pending_receives;
    if (has_unexpected && scan.attempt([&] { read_unexpected(scan, matching); }))
        scan.whole_queues |= 1 << mqs_unexpected_messages;
    if (!has_sends)
        return;

    scan.claims = mqdump_claim_matches_are_hidden | mqdump_claim_blocking_on_stack;
    const bool are_counted = ucx::read_interfaces(scan, worker, scan.movement).are_counted;
    scan.attempt([&] {
        scan.shows_arrivals =
            read_pool(scan, worker, std::move(receives)) && are_counted && layout.has(ucx_shows_arrivals);
    });
}

}  // namespace mqdump::dll::openmpi
