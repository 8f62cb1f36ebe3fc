// All that is particular to one family of MPI libraries, outside the plug-in and the probe. harness/family/ has one
// description for each.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/environment.hpp"

namespace mqdump {

class Target;

/// An MPI_Comm or MPI_Request as the program holds it: a number in some families, and an address in others.
using MpiHandle = uint64_t;

/// Whose messages travel under a tag on a communicator's collective context.
enum class CollectiveTag : uint8_t {
    blocking,
    nonblocking,  ///< or persistent
    either
};

struct Family {
    using Names = std::vector<std::string_view>;

    std::string_view name;
    /// A symbol that no other family defines. Null for the family that is assumed when no other's is found.
    const char* own_symbol;

    struct Files {
        Names libraries;  ///< as an installation has them, the preferred one first
        /// What to say of a library of this name that cannot be read; null if it can be.
        const char* (*refusal)(std::string_view library);
    } files;

    /// Functions, by which a stack is read.
    struct Functions {
        const char* internal;  ///< any that a static link keeps
        Names entry_prefixes;  ///< in lower case, of those that do the work of an MPI function and are named after it
        Names progress_threads;
        Names polling;    ///< those that a blocked call spins in
        Names data_work;  ///< those that pack, copy or reduce, even when called from one that polls
        /// It loads parts of itself, whose frames lie between its own, and its bindings may have names of their own.
        bool has_components = false;
    } functions;

    /// What tells `mqdump doctor` of a build. In each list, any one name will do.
    struct Build {
        Names version_strings;
        Names device_strings;
        Names request_types;
        const char* debugger_list;  ///< a variable that only a build for debuggers has; may be null
    } build;

    struct Handles {
        size_t size;
        MpiHandle (*null_request)(Target&);
        bool (*is_communicator)(MpiHandle);
        bool (*is_request)(MpiHandle);
        bool (*is_window)(MpiHandle);
        bool (*is_group)(MpiHandle);
    } handles;

    struct Collectives {
        CollectiveTag (*classify_tag)(int32_t tag);
        /// The tag that the program gave to a call that creates a communicator, if this is one of its messages'.
        std::optional<int32_t> (*creation_tag)(int32_t tag);
        /// Whether the root of this gather or reduction posts a receive for every member at once.
        bool (*is_flat)(std::string_view call);
        /// If not: whether a root that waits for the member this many places after it has heard from another.
        bool (*follows_another_child)(int32_t distance);
    } collectives;

    struct Coverage {
        /// The plug-in finds every request, and the counters follow every kind of call. If not, they follow only the
        /// messages of the queues.
        bool is_whole;
        bool has_windows;
    } coverage;

    /// Environment variables.
    struct Settings {
        Names prefixes;  ///< of all that the library reads
        /// Whether it can change how the library keeps its queues. No such variable may make it load code.
        bool (*affects_layout)(std::string_view name);
        /// Settings under which the probe sees more than under the job's own, if there are any and the library accepts
        /// them.
        std::optional<Environment> (*widen)(Environment);
        /// Those that make the probe take a path like the job's, which uses UCX or does not.
        Environment (*for_probe)(bool uses_ucx);
    } settings;

    /// The launcher that comes with the library, which starts the probe.
    struct OwnLauncher {
        Names programs;           ///< the one with a name that no other family uses comes first
        std::string_view daemon;  ///< which it runs from its own folder
        Names loopback_options;
    } launcher;
};

}  // namespace mqdump
