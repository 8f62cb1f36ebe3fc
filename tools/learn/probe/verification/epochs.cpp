// Opens other epochs than those that a window's fields were learned from.

#include "learn/probe/verification/verification.hpp"

namespace mqdump::probe {

void say_of_window(Word window, const char* what, int number) {
    const Word handle = inner_handle(Handles(1, window)[0]);
    say("window " + std::to_string(handle) + ' ' + what + ' ' + std::to_string(number));
}

void plant_locks(Word window) {
    mpi("Win_lock", lock_exclusive, remote_ranks[1], 0, window);
    mpi("Win_lock", lock_shared, learner_rank, 0, window);
    say_of_window(window, "locks", 2);
}

void plant_epochs(Word window) {
    mpi("Win_post", make_group({remote_ranks[1]}), mode_no_check, window);
    say_of_window(window, "exposed_to", remote_ranks[1]);
    mpi("Win_start", make_group({neighbour_rank}), mode_no_check, window);
    say_of_window(window, "accessing", neighbour_rank);
}

}  // namespace mqdump::probe
