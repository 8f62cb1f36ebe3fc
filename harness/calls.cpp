#include "calls.hpp"

#include <algorithm>
#include <cctype>
#include <cstring>

namespace mqdump {
namespace {

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
    return std::any_of(prefixes.begin(), prefixes.end(),
                       [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
    return std::any_of(parts.begin(), parts.end(),
                       [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

/// For a static MPICH and for profiling wrappers, where the module says nothing. A Fortran program may well have a
/// routine of its own called mpi_something, so lower case counts only in the profiling name.
bool is_mpi_symbol(std::string_view function) {
    return starts_with_any(function, {"MPI_", "PMPI_", "pmpi_", "MPIR_", "MPID", "MPIC_", "MPII_"});
}

bool is_libc(const Frame& frame) {
    return starts_with_any(frame.module, {"libc.", "libc-", "libpthread"});
}

#if defined(__x86_64__)
/// Follows `jmp *slot(%rip)` in a stub of the procedure linkage table; any other code is its own target.
Address through_stub(Target& memory, Address code) {
    auto bytes = memory.read_value<std::array<uint8_t, 16>>(code);
    if (!bytes)
        return code;
    int64_t at = std::memcmp(bytes->data(), "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;  // endbr64
    at += (*bytes)[static_cast<size_t>(at)] == 0xf2 ? 1 : 0;                      // bnd
    if (std::memcmp(bytes->data() + at, "\xff\x25", 2) != 0)
        return code;
    const Address slot = code + at + 6 + memory.read_value<int32_t>(code + at + 2).value_or(0);
    return Address(memory.read_value<uint64_t>(slot).value_or(0));
}

/// The function that the instruction before `return_address` called. It may have left the stack by a tail call.
Address callee_of(Target& memory, Address return_address) {
    const auto opcode = memory.read_value<std::array<uint8_t, 2>>(return_address - 6);
    const auto distance = memory.read_value<int32_t>(return_address - 4);
    if (!opcode || !distance)
        return {};
    if ((*opcode)[1] == 0xe8)
        return through_stub(memory, return_address + *distance);
    if ((*opcode)[0] == 0xff && (*opcode)[1] == 0x15)
        return Address(memory.read_value<uint64_t>(return_address + *distance).value_or(0));
    return {};
}
#else
Address callee_of(Target& /*memory*/, Address /*return_address*/) {
    return {};
}
#endif

class StackReader {
public:
    StackReader(Target& memory, Code& code, const StackSample& sample) : memory_(memory), code_(code), sample_(sample) {
        for (const Registers& frame : sample.frames) {
            // A return address may already belong to the next line, or the next function.
            const Address address = thread_.frames.empty() ? frame.pc : frame.pc - 1;
            const Origin origin = code.origin_of(address);
            thread_.frames.push_back(code.describe(address, origin == Origin::program || origin == Origin::library));
            origins_.push_back(origin != Origin::runtime && is_mpi_symbol(thread_.frames.back().function) ? Origin::mpi
                                                                                                          : origin);
            linked_in_ |= origin == Origin::program && thread_.frames.back().function.starts_with("MPID");
        }
    }

    Thread read() {
        thread_.caller_state = sample_.caller_state;
        thread_.activity = classify();
        return std::move(thread_);
    }

private:
    size_t count() const { return origins_.size(); }
    bool is_users(size_t frame) const {
        return origins_[frame] == Origin::program || origins_[frame] == Origin::library;
    }

    size_t find(size_t from, Origin origin) const {
        return static_cast<size_t>(std::find(origins_.begin() + static_cast<ptrdiff_t>(from), origins_.end(), origin) -
                                   origins_.begin());
    }

    std::string called_from(size_t frame) const {
        const Address callee = callee_of(memory_, sample_.frames[frame].pc);
        return callee ? code_.describe(callee, false).function : "";
    }

    Activity classify() {
        const size_t inner = find(0, Origin::mpi);
        if (inner == count())
            return outside_mpi();
        // MPI's frames may have a transport's between them. In a static link they may also lack a telling name.
        size_t outer = inner;
        for (size_t frame = inner; frame < count() && (linked_in_ || !is_users(frame)); ++frame)
            if (origins_[frame] == Origin::mpi)
                outer = frame;
        size_t caller = outer + 1;
        while (caller < count() && !is_users(caller))
            ++caller;
        if (caller == count())
            return ends_properly() ? Activity::helper : Activity::unreadable;

        const Call call = call_between(inner, outer, caller);
        const bool polls = is_polling(inner, outer, call);
        // MPI has called back into the program: a reduction, an error handler, or a signal's handler. A library that it
        // calls as it polls is a transport.
        for (size_t frame = 0; frame < inner && !linked_in_; ++frame)
            if (origins_[frame] == Origin::program || thread_.frames[frame].module == thread_.frames[caller].module ||
                (origins_[frame] == Origin::library && !polls))
                return Activity::computing;

        thread_.call = call;
        thread_.polls = polls;
        return Activity::in_mpi;
    }

    /// Whether it waits just now. It may instead be packing, reducing or writing, for as long as the data takes.
    bool is_polling(size_t inner, size_t outer, const Call& call) const {
        const auto named = [&](size_t from, size_t to, std::initializer_list<std::string_view> parts) {
            const auto frames = std::span(thread_.frames).subspan(from, to - from);
            return std::any_of(frames.begin(), frames.end(),
                               [&](const Frame& frame) { return contains_any(frame.function, parts); });
        };
        size_t in_libc = 0;
        while (in_libc < inner && is_libc(thread_.frames[in_libc]))
            ++in_libc;
        // MPI_Finalize waits for the launcher's answer.
        const bool sleeps =
            in_libc == inner &&
            (named(0, inner, {"sched_yield", "poll", "select", "pthread_mutex_lock", "pthread_cond_"}) ||
             (call.name == "MPI_Finalize" && named(0, inner, {"read", "recv"})));
        return sleeps || sample_.first_polling_frame == inner || named(0, inner, {"ucp_worker_progress"}) ||
               (named(inner, outer + 1, {"rogress", "release_gather"}) &&
                !named(inner, outer + 1, {"pack", "copy", "yaks", "Reduce_local", "compute_acc"}));
    }

    Call call_between(size_t inner, size_t outer, size_t caller) const {
        Call call{.name = mpi_name(thread_.frames[outer].function), .caller = thread_.frames[caller]};
        if (call.name.empty())
            if (const std::string callee = called_from(caller); is_mpi_symbol(callee))
                call.name = mpi_name(callee);
        // MPI_Finalize runs the program's clean-up callbacks. One that ends in a call to MPI leaves no frame of its
        // own.
        if (call.name == "MPI_Finalize") {
            for (size_t frame = inner; frame < outer; ++frame)
                if (const std::string nested = mpi_name(thread_.frames[frame].function);
                    !nested.empty() && nested != "MPI_Finalize")
                    call.name = nested;
            if (sample_.call && sample_.call->frame < outer)
                call.name = sample_.call->name;
        }
        // MPI-IO and others are built on MPI's own calls, whose arguments are then not those of the named call.
        if (const auto& recovered = sample_.call; recovered && recovered->frame <= outer) {
            if (call.name.empty())
                call.name = recovered->name;
            if (call.name == recovered->name)
                call.arguments = recovered->arguments;
        }
        return call;
    }

    /// A whole stack ends in the C library, which starts every thread.
    bool ends_properly() const { return count() > 1 && is_libc(thread_.frames.back()); }

    Activity outside_mpi() const {
        for (size_t frame = 0; frame < count(); ++frame) {
            const std::string& function = thread_.frames[frame].function;
            if (starts_with_any(function, {"pthread_join", "__pthread_clockjoin", "std::thread::join"}))
                return Activity::joining;
            if (is_users(frame))
                return frame > 0 && called_from(frame) == "pthread_join" ? Activity::joining : Activity::computing;
        }
        return ends_properly() ? Activity::helper : Activity::unreadable;
    }

    Target& memory_;
    Code& code_;
    const StackSample& sample_;
    Thread thread_;
    std::vector<Origin> origins_;
    bool linked_in_ = false;
};

}  // namespace

Origin origin_of_library(std::string_view name) {
    if (starts_with_any(name, {"libmpi.", "libmpich", "libmpifort", "libmpicxx", "libmpi_"}))
        return Origin::mpi;
    // Threads that never leave these libraries do no MPI: they serve a transport, or idle in a pool.
    if (starts_with_any(name, {"libc.",   "libc-",       "libpthread",        "libm.",      "librt",    "ld-linux",
                               "[vdso]",  "linux-vdso",  "libstdc++",         "libgcc_s",   "libucp.",  "libucs.",
                               "libuct",  "libucm.",     "libfabric",         "libibverbs", "libmlx",   "librdmacm",
                               "libpsm",  "libpmi",      "libhwloc",          "libevent",   "libgomp",  "libomp",
                               "libiomp", "libopenblas", "libscipy_openblas", "libmkl_",    "libcuda.", "libhsa-"}))
        return Origin::runtime;
    return Origin::library;
}

std::string mpi_name(std::string_view symbol) {
    std::string name(symbol);
    std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
    std::string_view rest = name;
    const auto strip_prefix = [&](std::string_view prefix) {
        const bool found = rest.starts_with(prefix);
        rest.remove_prefix(found ? prefix.size() : 0);
        return found;
    };
    if (!strip_prefix("pmpi_") && !strip_prefix("mpi_") && !strip_prefix("pmpir_") && !strip_prefix("internal_"))
        return {};
    for (const std::string_view suffix : {"_", "_", "_large", "_f08ts", "_f08", "_c"})
        rest.remove_suffix(rest.ends_with(suffix) ? suffix.size() : 0);
    if (rest.empty())
        return {};
    return std::string("MPI_").append(1, static_cast<char>(std::toupper(rest[0]))).append(rest.substr(1));
}

Thread describe_thread(Target& memory, Code& code, const StackSample& sample) {
    return StackReader(memory, code, sample).read();
}

}  // namespace mqdump
