// The experiments that learn a layout. Each plants values through MPI, finds them in the library's memory, and leaves
// unset what it cannot find.
#pragma once

#include <memory>

#include "learn/probe/mpich/context.hpp"
#include "learn/probe/signatures.hpp"

namespace mqdump::probe {

void learn_calls(Probe& probe, std::span<const Signature> functions);

// In openmpi/.
/// Gives the constants of mpi.hpp their values in Open MPI.
void bind_open_mpi();
/// On every rank. The result holds the layout.
std::unique_ptr<Probe> learn_open_mpi(ProbeRanks& ranks);
/// On every rank. Its windows need no job of their own, since it says so when it cannot make one.
void plant_open_mpi_windows(ProbeRanks& ranks);

// In mpich/.
/// If the library is libmpi_abi, gives the constants of mpi.hpp their values in the standard ABI.
void bind_standard_abi();
void learn_communicators(ProbeContext& probe);
void learn_process(ProbeContext& probe);
void learn_datatypes(ProbeContext& probe);
void learn_requests(ProbeContext& probe);
void learn_persistent(ProbeContext& probe);
void learn_partitioned(ProbeContext& probe);
/// In a job of its own, on every rank. It leaves some epochs open, and says `window HANDLE WHAT NUMBER` of each window.
void learn_windows(ProbeContext& probe);

// In transports/.
void learn_ch3(ProbeContext& probe);
void learn_shm(ProbeContext& probe);
void learn_mvapich(ProbeContext& probe);
void learn_self(ProbeContext& probe);
void learn_ucx(ProbeContext& probe);
void learn_libfabric(ProbeContext& probe);
void learn_libfabric_queues(ProbeContext& probe);

enum class Runs : uint8_t {
    on_learner,    ///< while the other ranks keep MPI going
    on_every_rank  ///< it must start with a barrier, such as learner_says()
};

struct Experiment {
    void (*run)(ProbeContext&);
    Runs runs;
};

/// MPICH's, in the order in which they run. Each may use the fields that earlier ones have learned.
inline constexpr Experiment experiments[] = {
    {learn_communicators, Runs::on_learner},  {learn_process, Runs::on_learner},
    {learn_datatypes, Runs::on_learner},      {learn_requests, Runs::on_learner},
    {learn_ch3, Runs::on_every_rank},         {learn_shm, Runs::on_every_rank},
    {learn_mvapich, Runs::on_every_rank},     {learn_ucx, Runs::on_every_rank},
    {learn_libfabric, Runs::on_learner},      {learn_libfabric_queues, Runs::on_every_rank},
    {learn_self, Runs::on_learner},           {learn_persistent, Runs::on_learner},
    {learn_partitioned, Runs::on_every_rank},
};

}  // namespace mqdump::probe
