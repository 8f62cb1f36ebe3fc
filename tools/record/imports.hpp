// How the loaded modules are linked to MPI's functions.
#pragma once

#include "record/library.hpp"

namespace mqdump::record {

/// One C function that the recorder defines.
struct Wrapper {
    const char* profiling_name;  ///< such as PMPI_Send_c; without its first letter, it is the wrapper's own
    void* past_tools;            ///< an entry to it that goes on to the profiling name

    const char* name() const { return profiling_name + 1; }
};

/// By either of its names; null if there is none.
const Wrapper* find_wrapper(std::string_view name);

/// Goes through the modules that have been loaded since it last did. The recorder's definitions come before all others,
/// which must not show:
///
/// - A weak reference must not find ours where there is no other.
/// - A module with a private stand-in for MPI must reach that.
///
/// Once follow_profiling_names() has been called:
///
/// - Fortran's bindings call many functions by their PMPI_ names, and are redirected to the recorder.
/// - Any other module that does so leaves a gap in the record, unless it is a tool that comes after the recorder.
void adjust_imports();
/// For when the program has called MPI, which is then ready to be asked what it is.
void follow_profiling_names();

bool is_in_mpi_library(Word address);

}  // namespace mqdump::record
