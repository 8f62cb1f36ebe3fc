// Which code the probe is to run, under which settings, and as whom.
#pragma once

#include "base/isolation.hpp"
#include "process/kernel/proc.hpp"
#include "process/process.hpp"

namespace mqdump {

/// Whether the user has allowed a target's own libraries to be run, whoever may have written them.
enum class Consent : uint8_t { none, given };

/// What the probe needs in order to behave like a job.
struct ProbePlan {
    struct Library {
        fs::path path;
        std::shared_ptr<Binary> binary;
        /// The probe cannot reach the path: the file has been deleted or is inside a container, or the probe is
        /// isolated.
        bool by_descriptor = false;
    };

    const Family* family;
    std::vector<Library> libraries;  ///< in load order; the last is MPI
    fs::path mpi_path;               ///< as the user knows it
    Environment settings;
    bool uses_ucx = false;
    fs::path launcher;                ///< empty if none was found
    std::vector<std::string> srun{};  ///< the command that serves where no launcher does; empty outside Slurm
    std::optional<Owner> user;        ///< set if it must run as someone else
    bool isolated = false;            ///< cut off from the host, since the code is not trusted
    bool may_keep = true;  ///< false if untrusted code reports the layout, which is then good for its own job only
    std::string advice{};  ///< what to do if an isolated probe fails

    bool starts_with_srun() const { return !srun.empty() && launcher == srun.front(); }

    // All of these throw Error, with what to do instead, if the probe cannot or may not be run.

    /// For `mqdump learn --library`: the user has asked for this code to be run.
    static ProbePlan for_library(const fs::path& library);
    static ProbePlan for_live(Process& process, Consent consent = Consent::none);
    static ProbePlan for_core(Process& process, Consent consent = Consent::none);

    /// What may be run unasked, which must include MPI itself.
    ProbePlan trusted_part() const;
};

/// The MPI library that goes with the mpiexec on our PATH; empty if there is none. Throws Error.
fs::path library_on_path();
/// The family's own launcher, as installed beside this library; empty if there is none.
fs::path launcher_beside(const Family& family, const fs::path& library);

}  // namespace mqdump
