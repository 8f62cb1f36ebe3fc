#pragma once

#include <string_view>

namespace mqdump::probe {

/// Starts each line that the probe prints for mqdump.
constexpr std::string_view line_mark = "mqdump-probe ";
constexpr int rank_count = 4;

}  // namespace mqdump::probe
