// What the probe does so that mqdump can check a learned layout from outside, as it will read a job.
#pragma once

#include "learn/probe/signatures.hpp"

namespace mqdump::probe {

/// Leaves seeded operations of every kind pending, in slots that others have used before. Returns this rank's `comm`
/// and `operation` lines, which say what a correct layout must find.
std::vector<std::string> plant(ProbeRanks& ranks);

/// Says `window HANDLE WHAT NUMBER`, which a correct layout may find.
void say_of_window(Word window, const char* what, int number);
/// These open epochs on a window of all ranks, in their order, and say so.
void plant_locks(Word window);
void plant_epochs(Word window);

/// Runs each kind of message loop between the learner and one peer on each path. After every turn it says
/// `checkpoint PEER start|moved|still`, and waits for resume_signal().
void run_loops(ProbeRanks& ranks);

enum class Calls : uint8_t { all, with_own_loop };
/// Leaves a stopped child inside each such blocking function, and says
/// `call PID NAME COMM WINDOW GROUP PEER TAG COUNT REQUEST...` for it. This rank can no longer reach the others
/// afterwards.
void park_calls(ProbeRanks& ranks, std::span<const Signature> functions, Calls calls);

}  // namespace mqdump::probe
