// The snapshot file. docs/formats.md describes it.
#pragma once

#include <functional>

#include "records/rank.hpp"
#include "snapshot/recording.hpp"

namespace mqdump {

/// One rank in a snapshot. Its queues are not stored: the plug-in reads them again from the recording.
struct RankSnapshot {
    Identity process;
    int32_t world = 0;
    Phase phase = Phase::running;  ///< `running` if there is a recording; else `gone`, `unread` or `before_init`
    std::string problem;
    std::string layout;  ///< the learned layout file that was in use, if any
    std::vector<Thread> threads;
    std::shared_ptr<const Record> record{};
    int64_t time = 0;  ///< these two are as in a Provenance
    std::string library{};
    std::shared_ptr<Recording> recording = std::make_shared<Recording>();
};

bool is_snapshot(std::string_view head);

/// A rank's part of a snapshot, which is one zstd frame, and the file that such parts make.
std::string encode_rank(const RankSnapshot& rank);
std::string encode_snapshot(std::span<const std::string> encoded_ranks);

/// Decodes one rank at a time. Throws Error.
void decode_snapshot(std::string_view bytes, const std::function<void(RankSnapshot)>& each);
/// The same for the uncompressed contents of one rank's part.
RankSnapshot decode_rank(std::string_view contents);

}  // namespace mqdump
