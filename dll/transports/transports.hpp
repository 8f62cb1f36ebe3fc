// The steps that the transports declare in their fields.def.
#pragma once

#include "mpich/steps.hpp"

namespace mqdump::dll {

#define STEP(stage, function) void function(Scan& scan);
#include "layout/fields.def"

/// Of a rank that has released its communicators. Throws Damage once shared memory is gone too.
uint8_t last_shm_inbox(const Reader& reader);
/// The part of that which lies in MVAPICH's channel.
uint8_t mvapich_inbox(const Reader& reader);

inline std::span<const Step> transport_steps() {
    static constexpr Step steps[] = {
#define STEP(stage, function) {Stage::stage, function},
#include "layout/fields.def"
    };
    return steps;
}

}  // namespace mqdump::dll
