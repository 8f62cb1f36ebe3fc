// Finds the rings of mvp_shm, MVAPICH's shared-memory channel.

#include "learn/probe/experiments.hpp"
#include "transports/mvapich/shapes.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

// The learner and its neighbour have a host to themselves.
constexpr int local_size = 2;
constexpr int local_rank_of(int rank) {
    return rank / 2;
}

/// MPIR_Process.local_rank, which lies between size and local_size. The two ranks of the host must find the same place.
void learn_local_rank(ProbeContext& probe) {
    const int rank = probe.ranks.rank();
    const std::optional<Address> size = probe.statics.find_int([&](int32_t value, Address place) {
        return value == rank_count && read_int(place - 4) == rank && read_int(place + 4) == local_rank_of(rank) &&
               read_int(place + 8) == local_size;
    });
    const auto own = static_cast<uint64_t>(size.value_or(probe.anchor) - probe.anchor);
    if (probe.ranks.broadcast(neighbour_rank, {own}).front() == own && size)
        probe.set_root(mvapich_local_rank, *size + 4);
}

/// A variable that may point to the array of rings, and a size that they may have.
struct Array {
    Address root;
    int64_t ring_size;
};

std::vector<Array> possible_arrays(const ProbeContext& probe) {
    constexpr int64_t largest_ring = 128;
    std::vector<Array> arrays;
    probe.statics.find_pointer([&](Address first, Address root) {
        const Blob rings(first, local_size * local_size * largest_ring);
        // The two counts of each ring are one cache line apart.
        const auto gap = [&](int64_t ring) {
            return rings.pointer(ring + mvapich::ring::sent) - rings.pointer(ring + mvapich::ring::taken);
        };
        for (int64_t size = 16; gap(0) > 0 && size <= largest_ring; size += 8)
            if (all_below(local_size * local_size, [&](int64_t index) { return gap(index * size) == gap(0); }))
                arrays.push_back({root, size});
        return false;
    });
    return arrays;
}

/// Those in which both counts of the right ring rise with each message.
Candidates<Array> counting(ProbeContext& probe, const Candidates<Array>& arrays, int sender, int receiver,
                           int messages) {
    const int64_t index = mvapich::ring_index(local_rank_of(sender), local_rank_of(receiver), local_size);
    const auto count = [&](int64_t which) {
        return [=](const Array& array) {
            return read_pointer(read_pointer(read_pointer(array.root) + index * array.ring_size + which)).value();
        };
    };
    const auto transfer = [&] { probe.transfer(sender, receiver, messages); };
    return arrays.rising(count(mvapich::ring::sent), messages, messages, transfer)
        .rising(count(mvapich::ring::taken), messages, messages, transfer);
}

}  // namespace

void learn_mvapich(ProbeContext& probe) {
    if (!probe.learner_says(probe.layout.has(generic_posted) && !probe.layout.has(inbox)))
        return;
    learn_local_rank(probe);
    Candidates<Array> arrays(probe.ranks.is_learner() ? possible_arrays(probe) : std::vector<Array>());
    arrays = counting(probe, arrays, neighbour_rank, learner_rank, 3);
    if (const std::optional<Array> array = counting(probe, arrays, learner_rank, neighbour_rank, 5)) {
        probe.set_root(mvapich_rings, array->root);
        probe.layout.set(mvapich_ring_size, array->ring_size);
    }
}

}  // namespace mqdump::probe
