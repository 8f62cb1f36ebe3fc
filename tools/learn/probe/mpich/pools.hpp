// Finds MPICH's pools of objects, MPIR_Object_alloc_t, and the objects in them.
#pragma once

#include "learn/probe/mpi.hpp"
#include "learn/probe/search.hpp"

namespace mqdump::probe {

class Pool {
public:
    /// Recognises a pool by the handles in its first heap block, so it must have outgrown its static slots. Throws
    /// unless there is exactly one.
    static Pool find(const Statics& statics, Handle::Kind kind);

    Address header() const { return header_; }
    int64_t kind_offset() const { return kind_offset_; }
    int64_t direct_offset() const { return direct_offset_; }
    int64_t stride() const { return stride_; }
    int64_t block_slots() const { return block_slots_; }
    /// The distance to the next VCI's pool, if there is an array of them.
    Offset array_stride() const { return array_stride_; }

    struct Slot {
        Address address;
        int vci;
    };
    std::vector<Slot> live() const;
    /// Throws if no live object has this handle.
    Slot locate(Word handle) const;
    Blob read(Word handle) const { return {locate(handle).address, stride_}; }
    /// Whether the address is in the first header or its static slots.
    bool owns(Address address) const;

private:
    Pool() = default;
    static std::optional<Pool> with_kind_at(Address kind_place, const Statics& statics, Handle::Kind kind);

    Address header_;
    int64_t kind_offset_ = 0;
    int64_t direct_offset_ = 0;
    int64_t stride_ = 0;
    int64_t block_slots_ = 0;
    Offset array_stride_;
};

}  // namespace mqdump::probe
