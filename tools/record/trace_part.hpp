// Writing this rank's part of a trace. A full disk or a reached limit only drops events.
#pragma once

#include "mqdump/trace_format.hpp"

namespace mqdump::trace {

extern constinit bool is_on;

/// In nanoseconds.
uint64_t now();

/// Sets `is_on`, if a trace is wanted and its file can be made.
void open_part();
void note_gap(record::Gap gap);

/// Null if it was dropped. `scope` may be null.
Event* add_call(const record::Call& call, const record::Scope* scope);
void add_effect(Event::Type type, const record::Scope& scope, int32_t peer, int32_t tag, int64_t bytes, uint64_t order);
void add_name(const record::Scope& scope);

}  // namespace mqdump::trace
