// The forms of a trace. docs/formats.md describes the first two.
#pragma once

#include "report/style.hpp"
#include "trace/trace.hpp"

namespace mqdump::trace {

/// Trace Event JSON, which Perfetto opens.
void render_timeline(const Trace& trace, const Sink& sink);
/// One call a line.
void render_text(const Trace& trace, const Sink& sink);
/// Where the time went, and what the trace lacks.
std::string render_summary(const Trace& trace, const Style& style);

}  // namespace mqdump::trace
