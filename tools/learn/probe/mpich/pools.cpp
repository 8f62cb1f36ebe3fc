#include "learn/probe/mpich/pools.hpp"

#include <stdexcept>

namespace mqdump::probe {
namespace {

// MPIR_Object_alloc_t.indirect and indirect_size, which no release has moved.
constexpr int64_t blocks_offset = 16;
constexpr int64_t block_count_offset = 24;

int32_t first_handle(Handle::Storage storage, Handle::Kind kind) {
    return static_cast<int32_t>(static_cast<uint32_t>(storage) << 30 | static_cast<uint32_t>(kind) << 26);
}

}  // namespace

Pool Pool::find(const Statics& statics, Handle::Kind kind) {
    const std::optional<Address> place = statics.find_int(
        [&](int32_t value, Address candidate) { return value == kind && with_kind_at(candidate, statics, kind); });
    const std::optional<Pool> pool = place ? with_kind_at(*place, statics, kind) : std::nullopt;
    if (!pool)
        throw std::runtime_error("its handle pools are not MPICH's");
    return *pool;
}

// MPIR_Object_alloc_t.kind is followed by `size`, that of one object, and by `direct`, which points to the static
// slots.
std::optional<Pool> Pool::with_kind_at(Address kind_place, const Statics& statics, Handle::Kind kind) {
    const int64_t direct_distance = kind_place.value() % 8 == 0 ? 8 : 12;
    const Blob after(kind_place, 1024);
    const int64_t stride = after.i32(4);
    // 5.0's datatypes have no static slots.
    if (const Address direct = after.pointer(direct_distance);
        stride < 32 || stride > 1 << 16 || (direct && !statics.contains(direct)))
        return std::nullopt;

    const auto has_slot = [&](int64_t kind_offset, int64_t slot) {
        const Address first_block = read_pointer(read_pointer(kind_place - kind_offset + blocks_offset));
        return read_int(first_block + slot * stride) == first_handle(Handle::indirect, kind) + slot;
    };
    const Offset offset = find_offset({block_count_offset + 4, 64}, 4, [&](int64_t candidate) {
        return (kind_place - candidate).value() % 8 == 0 && has_slot(candidate, 0) && has_slot(candidate, 1);
    });
    if (!offset)
        return std::nullopt;

    Pool pool;
    pool.header_ = kind_place - *offset;
    pool.kind_offset_ = *offset;
    pool.direct_offset_ = *offset + direct_distance;
    pool.stride_ = stride;
    pool.block_slots_ = 256;
    while (pool.block_slots_ < 4096 && has_slot(*offset, pool.block_slots_))
        pool.block_slots_ *= 2;
    // Every element of the array MPIR_Request_mem has the same kind and size, and the nearest gives the stride.
    const auto repeats = [&](int64_t distance) { return after.u64(distance) == after.u64(0); };
    pool.array_stride_ = find_offset({8, after.size()}, 8, repeats).first_of_copies();
    return pool;
}

std::vector<Pool::Slot> Pool::live() const {
    // The probe's objects all fit in the start of a first block, and it uses few VCIs.
    constexpr int64_t slots_used = 256;
    constexpr int vcis_used = 16;
    std::vector<Slot> slots;
    for (int vci = 0; vci < (array_stride_ ? vcis_used : 1); ++vci) {
        const Blob header(header_ + vci * array_stride_.value_or(0), direct_offset_ + 12);
        const auto add = [&](Address start, int64_t count) {
            const Blob block(start, count * stride_);
            for (int64_t offset = 0; offset < block.size(); offset += stride_)
                // ch4 counts no references to a window.
                if (block.i32(offset + object_header::references) > 0 || Handle(block.i32(offset)).is(Handle::window))
                    slots.push_back({start + offset, vci});
        };
        add(header.pointer(direct_offset_), header.i32(direct_offset_ + 8));
        if (header.i32(block_count_offset) > 0)
            add(read_pointer(header.pointer(blocks_offset)), slots_used);
    }
    return slots;
}

Pool::Slot Pool::locate(Word handle) const {
    for (const Slot& slot : live())
        if (Blob(slot.address, 4).at(0, 4) == inner_handle(handle))
            return slot;
    throw std::runtime_error("a handle does not lead to an object");
}

bool Pool::owns(Address address) const {
    const Blob header(header_, direct_offset_ + 12);
    const int64_t distance = address - header.pointer(direct_offset_);
    return header.contains(address) || (distance >= 0 && distance < header.i32(direct_offset_ + 8) * stride_);
}

}  // namespace mqdump::probe
