// Groups of processes, as both sides of the extension keep them.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mqd_extension.h"

namespace mqdump {

constexpr int32_t most_ranks = 1 << 24;

/// Adds a member to the end of a run, if it fits there.
inline bool extend(mqdump_run& run, int32_t member) {
    if ((member < 0) != (run.first < 0))
        return false;
    if (run.count == 1)
        run.stride = member - run.first;
    return run.first + int64_t{run.count} * run.stride == member && ++run.count > 0;  // NOLINT(bugprone-inc-dec*)
}

/// The world rank of a group's member; MQDUMP_UNKNOWN if there is none.
inline int32_t member_at(std::span<const mqdump_run> runs, int32_t rank) {
    if (runs.empty() || rank < 0 || rank >= runs.back().start + runs.back().count)
        return MQDUMP_UNKNOWN;
    const mqdump_run& run = *(std::ranges::upper_bound(runs, rank, {}, &mqdump_run::start) - 1);
    return run.first + (rank - run.start) * run.stride;
}

/// A communicator's members as world ranks. Regular groups take constant space however large they are.
class Group {
public:
    Group() = default;
    explicit Group(std::vector<mqdump_run> runs) : runs_(std::move(runs)) {}

    /// Appends `count` members: first, first + stride, ...
    void append(int32_t first, int32_t stride, int32_t count) { runs_.push_back({size(), count, first, stride}); }

    /// Appends one member, which is MQDUMP_UNKNOWN if it is not in this world.
    void append(int32_t member) {
        if (runs_.empty() || !extend(runs_.back(), member))
            append(member, 0, 1);
    }

    int32_t size() const { return runs_.empty() ? 0 : runs_.back().start + runs_.back().count; }
    bool empty() const { return runs_.empty(); }
    const std::vector<mqdump_run>& runs() const { return runs_; }
    bool operator==(const Group& other) const {
        return std::ranges::equal(std::as_bytes(std::span(runs_)), std::as_bytes(std::span(other.runs_)));
    }

    int32_t at(int32_t rank) const { return member_at(runs_, rank); }

    std::optional<int32_t> rank_of(int32_t world_rank) const {
        for (const mqdump_run& run : runs_) {
            const int32_t distance = world_rank - run.first;
            const int32_t index = run.stride == 0 ? 0 : distance / run.stride;
            if (run.first >= 0 && index >= 0 && index < run.count && index * run.stride == distance)
                return run.start + index;
        }
        return std::nullopt;
    }

    /// The lowest member in this world.
    std::optional<int32_t> lowest() const {
        std::optional<int32_t> result;
        for (const mqdump_run& run : runs_) {
            const int32_t low = std::min(run.first, run.first + (run.count - 1) * run.stride);
            if (low >= 0 && (!result || low < *result))
                result = low;
        }
        return result;
    }

    /// Whether a member is in another world, made by MPI_Comm_spawn or MPI_Comm_connect.
    bool reaches_other_worlds() const {
        return std::ranges::any_of(runs_, [](const mqdump_run& run) { return run.first < 0; });
    }

private:
    std::vector<mqdump_run> runs_;
};

}  // namespace mqdump
