// Shows whether messages move through MVAPICH's shared memory, which has a ring for each sender and receiver.

#include "transports/mvapich/shapes.hpp"
#include "transports/transports.hpp"

namespace mqdump::dll {
namespace {

using enum Field;

/// The rings of a host, as one of its ranks sees them.
class Rings {
public:
    explicit Rings(const Reader& reader)
        : target_(reader.target), first_(target_.read_pointer(reader.root(mvapich_rings))),
          ring_size_(reader.layout[mvapich_ring_size]), self_(target_.read_int(reader.root(mvapich_local_rank))),
          ranks_(target_.read_int(reader.root(mvapich_local_rank) + 4)) {
        constexpr int64_t largest_ring = 1024;
        constexpr int64_t most_local_ranks = 1 << 16;
        if (!first_ || ring_size_ <= 0 || ring_size_ > largest_ring || self_ < 0 || self_ >= ranks_ ||
            ranks_ > most_local_ranks)
            throw Damage{"a rank has no place among its host's rings", first_};
    }

    int64_t ranks() const { return ranks_; }
    uint64_t sent_to(int64_t peer) const { return count(self_, peer, mvapich::ring::sent); }
    uint64_t sent_by(int64_t peer) const { return count(peer, self_, mvapich::ring::sent); }
    uint64_t taken_from(int64_t peer) const { return count(peer, self_, mvapich::ring::taken); }

    uint8_t inbox() const {
        for (int64_t peer = 0; peer < ranks_; ++peer)
            if (taken_from(peer) != sent_by(peer))
                return mqdump_inbox_holds_messages;
        return mqdump_inbox_empty;
    }

private:
    uint64_t count(int64_t sender, int64_t receiver, int64_t which) const {
        const Address ring = first_ + mvapich::ring_index(sender, receiver, ranks_) * ring_size_;
        return target_.read(target_.read_pointer(ring + which), 8).u64(0);
    }

    const Target& target_;
    Address first_;
    int64_t ring_size_;
    int64_t self_;
    int64_t ranks_;
};

bool has_rings(const Layout& layout) {
    return layout.has(mvapich_rings, mvapich_ring_size, mvapich_local_rank);
}

}  // namespace

uint8_t mvapich_inbox(const Reader& reader) {
    return has_rings(reader.layout) ? Rings(reader).inbox() : uint8_t{mqdump_inbox_unknown};
}

void read_mvapich_rings(Scan& scan) {
    if (!has_rings(scan.layout))
        return;
    scan.host.transport.arrivals_key = info_of(mvapich_shows_arrivals).key;
    // Cores leave some shared memory out.
    Scan::if_readable([&] {
        const Rings rings(scan);
        scan.inbox = rings.inbox();
        for (int64_t peer = 0; peer < rings.ranks(); ++peer)
            scan.movement.add(rings.sent_to(peer)).add(rings.taken_from(peer));
        scan.host.arrivals.are_shown = scan.layout.has(mvapich_shows_arrivals);
    });
}

}  // namespace mqdump::dll
