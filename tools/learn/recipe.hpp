#pragma once

#include "proc.hpp"

namespace mqdump {

/// What the probe needs in order to behave like a job.
struct Recipe {
    struct Library {
        fs::path path;
        /// Set if only we can reach the file: it has been deleted, or is inside a container.
        std::shared_ptr<Binary> open_file{};
    };

    std::vector<Library> libraries;  ///< in load order; the last is MPI
    fs::path mpi_path;               ///< as the user knows it
    Environment settings;
    fs::path launcher;                ///< empty if none was found
    std::optional<proc::Owner> user;  ///< set if it must run as someone else

    /// For `mqdump learn --library`: the user has asked for this code to be run.
    static Recipe for_library(const fs::path& library);
    /// These two throw Error, with what to do instead, if the probe cannot or may not be run.
    static Recipe for_live(Process& process);
    static Recipe for_core(Process& process);

    /// Throws Error, with the command that says to go ahead, unless the library may be run unasked.
    void require_trusted() const;
};

/// The MPI library that goes with the mpiexec on our PATH; empty if there is none.
fs::path library_on_path();
/// Hydra, as installed beside this library; empty if there is none.
fs::path launcher_beside(const fs::path& library);

}  // namespace mqdump
