// The functions that the recorder exports, made from the table.

#include <cstdio>
#include <cstdlib>

#include <dlfcn.h>

#include "record/intercept.hpp"

#define PARAMETERS                                                                                                     \
    Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l, Word m
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m
#define CALLER word(__builtin_return_address(0))

namespace mqdump::record {
namespace {

using Entry = int(PARAMETERS);

/// `caller` may be in a module that has loaded Fortran's bindings privately.
[[gnu::noinline, gnu::cold]] void* resolve(std::atomic<void*>& known, const char* name, Word caller) {
    void* found = find_next(name);
    if (Dl_info module{}; found == nullptr && dladdr(pointer<void>(caller), &module) != 0)
        if (void* handle = dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
            found = look_up(handle, name);
    if (found == nullptr) {
        std::fprintf(stderr, "mqdump: the program calls %s, which no library that it has loaded defines\n", name);
        std::_Exit(127);
    }
    follow_profiling_names();
    return known = found;
}

[[gnu::always_inline]] inline void* next(std::atomic<void*>& known, const char* name, Word caller) {
    void* found = known.load(std::memory_order_acquire);
    return found != nullptr ? found : resolve(known, name, caller);
}

}  // namespace

#define C_WRAPPER(name, symbol, has_large_counts)                                                                      \
    extern "C" [[gnu::visibility("default"), gnu::flatten]] int symbol(PARAMETERS) {                                   \
        static constinit std::atomic<void*> tool, library;                                                             \
        void* function =                                                                                               \
            std::exchange(self.skips_tools, false) ? next(library, "P" #symbol, CALLER) : next(tool, #symbol, CALLER); \
        return Interception<Function::name, has_large_counts>(function, {ARGUMENTS}).run(CALLER);                      \
    }                                                                                                                  \
    static int past_tools_##symbol(PARAMETERS) {                                                                       \
        self.skips_tools = true;                                                                                       \
        [[clang::musttail]] return symbol(ARGUMENTS);                                                                  \
    }

// The binding converts the arguments and calls C. All that would be lost on that way is who has called.
#define FORTRAN_WRAPPER(name, symbol)                                                                                  \
    extern "C" [[gnu::visibility("default")]] int symbol(PARAMETERS) {                                                 \
        static constinit std::atomic<void*> known;                                                                     \
        self.fortran_caller = CALLER;                                                                                  \
        self.fortran_function = Function::name;                                                                        \
        [[clang::musttail]] return reinterpret_cast<Entry*>(next(known, #symbol, CALLER))(ARGUMENTS);                  \
    }

#define CALL(name, fortran, ...)                                                                                       \
    C_WRAPPER(name, MPI_##name, false)                                                                                 \
    FORTRAN_WRAPPER(name, mpi_##fortran##_)                                                                            \
    FORTRAN_WRAPPER(name, mpi_##fortran##_f08_)                                                                        \
    FORTRAN_WRAPPER(name, mpi_##fortran##_f08ts_)
#define MQDUMP_COUNTED(name, fortran, ...)                                                                             \
    CALL(name, fortran)                                                                                                \
    C_WRAPPER(name, MPI_##name##_c, true)                                                                              \
    FORTRAN_WRAPPER(name, mpi_##fortran##_f08ts_large_)
#include "mqdump/recorded_calls.def"
#undef CALL
#undef MQDUMP_COUNTED

const Wrapper* find_wrapper(std::string_view name) {
#define CALL(name, ...) {"PMPI_" #name, reinterpret_cast<void*>(past_tools_MPI_##name)},
#define MQDUMP_COUNTED(name, ...) CALL(name) CALL(name##_c)
    static const Wrapper wrappers[] = {
#include "mqdump/recorded_calls.def"
    };
    const auto found = std::ranges::find(
        wrappers, name, [&](const Wrapper& each) { return name.starts_with('P') ? each.profiling_name : each.name(); });
    return found != std::end(wrappers) ? found : nullptr;
}

}  // namespace mqdump::record
