#include "stack/calls.hpp"

#include <algorithm>
#include <cctype>

#include "family/families.hpp"
#include "records/call_kind.hpp"
#include "stack/circumstances.hpp"

namespace mqdump {
namespace {

using Names = Family::Names;

class StackReader {
public:
    StackReader(Target& memory, Code& code, const StackSample& sample)
        : memory_(memory), code_(code), sample_(sample), functions_(family_of(memory).functions) {
        for (size_t frame = 0; frame < sample.frames.size(); ++frame) {
            const Address address = address_in(sample.frames, frame);
            origins_.push_back(code.origin_of(address));
            thread_.frames.push_back(code.describe(address));
            if (may_be_users(origins_.back()) && is_entry_point(thread_.frames.back().function))
                origins_.back() = Origin::mpi;
        }
        if (const auto inner = memory.find_symbol(functions_.internal);
            inner && code.origin_of(*inner) == Origin::program)
            mark_linked_in_frames();
        if (may_have_components())
            mark_components();
    }

    Thread read() {
        if (sample_.call)
            thread_.caller_state = sample_.state_of_callers(sample_.call->frame);
        thread_.activity = find(0, Origin::mpi) == count() ? outside_mpi() : inside_mpi();
        const Backtrace backtrace(memory_, code_, sample_, std::move(thread_.frames), origins_, caller_);
        thread_.frames = backtrace.frames();
        if (thread_.call)
            thread_.call->caller = backtrace.caller();
        if (thread_.activity != Activity::helper)
            thread_.circumstances = find_circumstances(memory_, code_, sample_, backtrace);
        if (thread_.activity == Activity::computing && waits_for_team(backtrace))
            thread_.circumstances.push_back({Circumstance::Kind::openmp_team});
        return std::move(thread_);
    }

private:
    bool may_have_components() const { return sample_.is_in_unknown_library || functions_.has_components; }
    size_t count() const { return origins_.size(); }

    size_t find(size_t from, Origin origin) const {
        return static_cast<size_t>(std::find(origins_.begin() + static_cast<ptrdiff_t>(from), origins_.end(), origin) -
                                   origins_.begin());
    }

    size_t find_users(size_t from) const { return std::min(find(from, Origin::program), find(from, Origin::library)); }

    /// How many of the innermost frames are the C library's.
    size_t depth_in_c_library() const {
        return static_cast<size_t>(
            std::ranges::find_if(origins_, [](Origin each) { return each != Origin::c_library; }) - origins_.begin());
    }

    bool any_named(size_t from, size_t to, const Names& names) const {
        const auto frames = std::span(thread_.frames).subspan(from, to - from);
        return std::ranges::any_of(frames,
                                   [&](const Frame& frame) { return std::ranges::contains(names, frame.function); });
    }

    std::string called_from(size_t frame) const {
        const Address callee = processor::callee_of(memory_, sample_.frames[frame].pc);
        return callee ? code_.describe(callee).function : "";
    }

    /// Whether the C library was entered through a pointer. That is a callback, which has left by a tail call.
    bool hides_a_callback() const {
        const size_t depth = depth_in_c_library();
        return depth > 0 && depth < count() && !processor::callee_of(memory_, sample_.frames[depth].pc);
    }

    /// For a static MPI and for profiling wrappers, where the module says nothing. A name is MPI's only if the
    /// library has that function under its profiling name. A program may well have a routine of its own called
    /// mpi_send.
    bool is_entry_point(const std::string& function) const {
        return (function.starts_with("MPI_") || function.starts_with("PMPI_") || function.starts_with("pmpi_")) &&
               memory_.find_symbol('P' + mpi_name(function)).has_value();
    }

    /// In a static link, whatever an entry point has called is taken as MPI's. A callback then shows only as a call
    /// that never polls.
    void mark_linked_in_frames() {
        bool is_inside = false;
        for (size_t frame = count(); frame-- > 0;) {
            is_inside |=
                origins_[frame] == Origin::mpi || (frame + 1 < count() && is_entry_point(called_from(frame + 1)));
            if (is_inside && origins_[frame] == Origin::program)
                origins_[frame] = Origin::mpi;
        }
    }

    /// A library may load parts of itself, which call it back. The user's code calls only MPI's entry points.
    void mark_components() {
        for (size_t from = find_users(find(0, Origin::mpi)); from < count(); from = find_users(from + 1)) {
            const size_t to = find(from, Origin::mpi);
            if (to == count() || find(from, Origin::program) < to || is_entry_point(thread_.frames[from - 1].function))
                return;
            origins_[from] = Origin::mpi;
        }
    }

    Activity inside_mpi() {
        // MPI's frames may have a transport's between them.
        const size_t inner = find(0, Origin::mpi);
        const size_t user = find_users(inner);
        size_t outer = user - 1;
        while (origins_[outer] != Origin::mpi)
            --outer;
        // A thread's own function leaves no frame if it ends in the call.
        if (user == count() && !ends_properly())
            return Activity::unreadable;
        const size_t caller = user < count() ? user : outer + 1;

        const Call call = call_between(inner, outer, caller);
        const bool waits = sample_.is_in_unknown_library || is_waiting(inner, outer, call);
        // A library that MPI calls as it polls is a transport.
        for (size_t frame = 0; frame < inner; ++frame)
            if (origins_[frame] == Origin::program ||
                (origins_[frame] == Origin::library &&
                 (!waits || thread_.frames[frame].module == thread_.frames[caller].module)))
                return Activity::in_callback;
        if (user == count() && call.name.empty())
            return owner_origin() == Origin::mpi && (any_named(inner, outer + 1, functions_.progress_threads) ||
                                                     thread_.frames[outer].function.empty())
                       ? Activity::helper
                       : Activity::unattributed;

        thread_.call = call;
        caller_ = caller;
        thread_.is_waiting = waits;
        if (may_have_components())
            thread_.caller_state = sample_.state_of_callers(outer);
        thread_.return_address = sample_.frames[outer + 1].pc.value();
        thread_.call_stack = sample_.frames[outer + 1].sp().value();
        return Activity::in_mpi;
    }

    /// Whether it waits just now. It may instead be packing, reducing or writing, for as long as the data takes.
    bool is_waiting(size_t inner, size_t outer, const Call& call) const {
        if (depth_in_c_library() == inner && hides_a_callback())
            return false;
        const bool sleeps = depth_in_c_library() == inner &&
                            (any_named(0, inner,
                                       {"sched_yield", "poll", "ppoll", "select", "epoll_wait", "pthread_mutex_lock",
                                        "pthread_cond_wait", "pthread_cond_timedwait"}) ||
                             // It waits for the launcher's answer.
                             ((kind_of(call) == CallKind::finalize || kind_of(call) == CallKind::init) &&
                              any_named(0, inner, {"read", "recv", "usleep", "nanosleep"})));
        if (sleeps || any_named(0, inner, {"ucp_worker_progress"}))
            return true;
        // The probe does not see every loop, such as that of a shared-memory collective.
        if (sample_.first_polling_frame)
            return sample_.first_polling_frame == inner || any_named(inner, inner + 1, functions_.polling);
        // Otherwise symbols or debug information name the functions that poll, and those that work on data too.
        return any_named(0, outer + 1, functions_.polling) && !any_named(0, outer + 1, functions_.data_work);
    }

    Call call_between(size_t inner, size_t outer, size_t caller) const {
        Call call{.name = mpi_name(thread_.frames[outer].function)};
        if (call.name.empty())
            if (const std::string callee = called_from(caller); is_entry_point(callee))
                call.name = mpi_name(callee);
        // A Fortran binding may go by a name of the library's own, and call the C function.
        for (size_t frame = outer; may_have_components() && call.name.empty() && frame-- > inner;)
            if (is_entry_point(thread_.frames[frame].function))
                call.name = mpi_name(thread_.frames[frame].function);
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
        if (const auto& recovered = sample_.call; recovered && recovered->frame <= outer) {
            if (call.name.empty())
                call.name = recovered->name;
            // Other calls are built on MPI's own too, but those of a composite are on its own communicator.
            if (kind_of(call) == CallKind::composite && is_collective(kind_of(recovered->name)))
                call.inner = recovered->name;
            if (call.name == recovered->name || !call.inner.empty())
                call.arguments = recovered->arguments;
        }
        return call;
    }

    /// A whole stack ends in the C library, which starts every thread.
    bool ends_properly() const { return count() > 1 && origins_.back() == Origin::c_library; }

    /// Of the function that the thread was started with.
    Origin owner_origin() const {
        const auto start =
            std::find_if(origins_.rbegin(), origins_.rend(), [](Origin each) { return each != Origin::c_library; });
        return start == origins_.rend() ? Origin::c_library : *start;
    }

    /// A task that ends in a call to another library leaves no frame of its own either.
    bool is_idle_worker() const {
        const size_t depth = depth_in_c_library();
        for (size_t frame = depth; frame < count(); ++frame)
            if (origins_[frame] != Origin::c_library &&
                (origins_[frame] != Origin::pool || thread_.frames[frame].module != thread_.frames[depth].module))
                return false;
        return depth == 0 ||
               (!hides_a_callback() && owner_origin() == Origin::pool &&
                any_named(depth - 1, depth,
                          {"pthread_cond_wait", "pthread_cond_timedwait", "sched_yield", "syscall", "sem_wait"}));
    }

    /// Apart from moments, an OpenMP runtime has no work of its own.
    bool waits_for_team(const Backtrace& backtrace) const {
        const size_t depth = depth_in_c_library();
        return depth < count() && origins_[depth] == Origin::pool && backtrace.native()[depth].module.contains("omp");
    }

    Activity outside_mpi() const {
        // pthread_join leaves by a tail call, to the function that also serves the joins with a time limit.
        const Names joins = {"pthread_join", "thrd_join"};
        if (const size_t depth = depth_in_c_library();
            any_named(0, depth, joins) ||
            (depth > 0 && depth < count() && std::ranges::contains(joins, called_from(depth))) ||
            (depth > 0 && depth < count() && any_named(depth, depth + 1, {"std::thread::join()"})))
            return Activity::joining;
        if (find_users(0) < count())
            return Activity::computing;
        return !ends_properly()                                          ? Activity::unreadable
               : owner_origin() == Origin::transport || is_idle_worker() ? Activity::helper
                                                                         : Activity::unattributed;
    }

    Target& memory_;
    Code& code_;
    const StackSample& sample_;
    const Family::Functions& functions_;
    std::optional<size_t> caller_;  ///< of its MPI call
    Thread thread_;
    std::vector<Origin> origins_;
};

}  // namespace

std::string mpi_name(std::string_view symbol) {
    std::string name(symbol);
    std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
    std::string_view rest = name;
    const auto strip_prefix = [&](std::string_view prefix) {
        const bool found = rest.starts_with(prefix);
        rest.remove_prefix(found ? prefix.size() : 0);
        return found;
    };
    const auto strip_own_prefix = [&](const Family* family) {
        return std::ranges::any_of(family->functions.entry_prefixes, strip_prefix);
    };
    if (!strip_prefix("pmpi_") && !strip_prefix("mpi_") && std::ranges::none_of(families(), strip_own_prefix))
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
