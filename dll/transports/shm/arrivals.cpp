// Shows whether messages move through ch4's shared memory, which counts nothing. Each message takes a cell from the
// head of the sender's or the receiver's free queue, and the cell goes back to the tail, so that queue serves as a
// counter.

#include "transports/shm/shapes.hpp"
#include "transports/transports.hpp"

namespace mqdump::dll {
namespace {

using enum Field;

constexpr int64_t largest_stride = 16 * shm::queue::size;

Copy transport_between(const Scan& scan, int64_t sending_vci, int64_t receiving_vci) {
    const int64_t row = sending_vci == 0 ? 0 : scan.layout[inbox_vci_stride] - shm::transport::size;
    return scan.target.read(scan.root(inbox) - shm::transport::my_terminal + sending_vci * row +
                                receiving_vci * shm::transport::size,
                            shm::transport::size);
}

bool holds_messages(const Reader& reader, Address terminal) {
    const Copy queue = reader.target.read(terminal, shm::queue::tail + 8);
    return queue.pointer(shm::queue::head) || queue.pointer(shm::queue::tail);
}

void add_free_queues(Scan& scan, const Record& transport) {
    const int64_t stride = scan.layout[cell_queues_stride];
    const int64_t local_rank =
        (transport.pointer(shm::transport::my_terminal) - transport.pointer(shm::transport::terminals)) /
        shm::queue::size;
    if (local_rank < 0 || local_rank > most_ranks || stride <= 0 || stride > largest_stride)
        throw Damage{"an inbox is not among its host's", transport.address()};
    const Address queues =
        scan.target.read_pointer(transport.pointer(shm::transport::cell_pool) + scan.layout[cell_free_queues]);
    scan.movement.add(scan.target.read(queues + local_rank * stride, stride).bytes());
}

void read_counters(Scan& scan) {
    int64_t vcis = 0;
    while (vcis < (scan.layout.has(inbox_vci_stride) ? most_vcis : 1) &&
           transport_between(scan, vcis, vcis).pointer(shm::transport::my_terminal))
        ++vcis;
    for (int64_t sending = 0; sending < vcis; ++sending)
        for (int64_t receiving = 0; receiving < vcis; ++receiving) {
            const Copy transport = transport_between(scan, sending, receiving);
            if (holds_messages(scan, transport.pointer(shm::transport::my_terminal)))
                scan.inbox = mqdump_inbox_holds_messages;
            add_free_queues(scan, transport);
        }
}

}  // namespace

uint8_t last_shm_inbox(const Reader& reader) {
    if (!reader.layout.has(generic_unexpected))
        return mqdump_inbox_unknown;
    if (reader.target.read_pointer(reader.root(generic_unexpected)))
        return mqdump_inbox_holds_messages;
    if (!reader.layout.has(inbox))
        return mvapich_inbox(reader);
    return holds_messages(reader, reader.target.read_pointer(reader.root(inbox))) ? mqdump_inbox_holds_messages
                                                                                  : mqdump_inbox_empty;
}

void read_shm_arrivals(Scan& scan) {
    const Layout& layout = scan.layout;
    if (layout.find(has_shared_memory) != 1 || !layout.has(inbox) ||
        (scan.requests.vcis().size() > 1 && !layout.has(inbox_vci_stride)))
        return;
    // Cores leave some shared memory out, and a rank alone on its host has none.
    scan.inbox = mqdump_inbox_empty;
    if (layout.has(cell_free_queues, cell_queues_stride)) {
        scan.host.arrivals.are_shown =
            Scan::if_readable([&] { read_counters(scan); }) && layout.has(generic_shows_arrivals);
        return;
    }
    for (const int32_t vci : scan.requests.vcis())
        Scan::if_readable([&] {
            const Address slot = scan.root(inbox) + (vci == 0 ? 0 : vci * layout[inbox_vci_stride]);
            if (holds_messages(scan, scan.target.read_pointer(slot)))
                scan.inbox = mqdump_inbox_holds_messages;
        });
}

}  // namespace mqdump::dll
