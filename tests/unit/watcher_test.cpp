#include "diagnose/watcher.hpp"

#include <gtest/gtest.h>

namespace mqdump::test {
namespace {

/// Watches one thread that stays in one call for ten looks, and runs for `nanoseconds` between each two.
Motion motion_of(bool polls, uint64_t nanoseconds) {
    Watcher watcher(Seconds(1));
    for (int look = 0;; ++look) {
        Rank rank;
        rank.rank = 0;
        rank.world_size = 1;
        Thread& thread = rank.threads.emplace_back();
        thread.activity = Activity::in_mpi;
        thread.call = Call{.name = "MPI_Finalize"};
        thread.polls = polls;
        thread.run_time = static_cast<uint64_t>(look) * nanoseconds;

        const Job job({rank});
        const Clock::time_point now{std::chrono::seconds(look)};
        watcher.add(job, now, now);
        if (look == 9)
            return watcher.evidence(job).motion.front();
    }
}

TEST(Watcher, OnlyAThreadThatRanAndWaitedIsStill) {
    EXPECT_EQ(motion_of(true, 1'000'000), Motion::still);
    EXPECT_EQ(motion_of(true, 0), Motion::starved);
    EXPECT_EQ(motion_of(false, 1'000'000), Motion::working);
    EXPECT_EQ(motion_of(false, 0), Motion::working);
}

}  // namespace
}  // namespace mqdump::test
