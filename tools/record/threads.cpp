#include "record/threads.hpp"

#include <algorithm>

#include <pthread.h>
#include <unistd.h>

#include "record/imports.hpp"

constinit mqdump::record::Memory mqdump_record{};

namespace mqdump::record {
namespace {

pthread_key_t on_exit;
/// For the threads that have no room. Nothing reads it.
constinit Thread overflow{};

void free_thread(void* thread) {
    self.record = nullptr;
    std::atomic_ref(static_cast<Thread*>(thread)->is_taken).store(0, std::memory_order_release);
}

}  // namespace

extern "C" [[gnu::alias("mqdump_record")]] Memory memory;

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState self{};
constinit uint64_t datatypes_freed = 1;

void note_gap(Gap gap) {
    if (memory.head.gap == Gap::none)
        trace::note_gap(memory.head.gap = gap);
}

void start_recording() {
    Head& head = memory.head;
    if (head.version != 0 || !bind_library() || pthread_key_create(&on_exit, free_thread) != 0)
        return;
    int level = 0;
    invoke(queries.query_thread, &level);
    invoke(queries.comm_rank, abi.comm_world, &head.rank);
    invoke(queries.comm_size, abi.comm_world, &head.world_size);
    head.is_thread_multiple = level == abi.thread_multiple;
    head.handle_size = static_cast<uint8_t>(abi.handle_size());
    head.null_request = abi.request_null;
    trace::open_part();
    add_predefined_communicators();
    head.version = version;
}

// The calls of a thread that has ended are kept for as long as there are unused places.
Thread& adopt_thread() {
    std::atomic_ref count(memory.head.thread_count);
    uint32_t unused = count.load();
    while (unused < memory.threads.size() && !count.compare_exchange_weak(unused, unused + 1)) {
    }
    for (Thread& thread : std::span(memory.threads).subspan(unused % memory.threads.size()))
        if (uint32_t is_taken = 0; std::atomic_ref(thread.is_taken).compare_exchange_strong(is_taken, 1)) {
            thread.id = thread_id();
            thread.call_count = 0;
            pthread_setspecific(on_exit, &thread);
            return *(self.record = &thread);
        }
    note_gap(Gap::too_many_threads);
    return *(self.record = &overflow);
}

void learn_datatype(Word datatype) {
    self.datatype = datatype;
    self.datatypes_freed = load(datatypes_freed);
    self.datatype_size = unknown;
    // The error would go to another handler than the program's call has.
    const bool is_of_another_kind = abi.handle_size() == 4 && ((datatype >> 26 & 0xf) != 3 || datatype >> 30 == 0);
    if (datatype != abi.datatype_null && datatype != 0 && !is_of_another_kind)
        invoke(queries.type_size, datatype, &self.datatype_size);
}

bool is_from_callback(Word caller, Word frame) {
    // An error handler has left the outer call by a jump or an exception.
    if (frame >= self.active_frame) {
        note_gap(Gap::abandoned_call);
        std::exchange(self.active, nullptr)->state = Call::State::returned;
        return true;
    }
    const Signature& outer = signature_of(self.active->function);
    if (outer.name.starts_with("MPI_File"))
        return false;
    // A callback that ends in a call to MPI leaves the library as its caller.
    const bool runs_callbacks =
        outer.kind == Kind::free_scope || outer.kind == Kind::duplicate || outer.kind == Kind::finalize;
    if (is_in_mpi_library(caller) && !runs_callbacks)
        note_gap(Gap::bypassed);
    return true;
}

Call* earlier_poll(Thread& thread, const Call& call) {
    constexpr uint64_t longest_loop = 8;
    for (uint64_t back = 1; back <= std::min(longest_loop, thread.call_count); ++back) {
        Call& earlier = thread.calls[(thread.call_count - back) % thread.calls.size()];
        if (earlier.state != Call::State::found_nothing)
            break;
        if (earlier.caller == call.caller && earlier.function == call.function && earlier.subject == call.subject &&
            earlier.count == call.count && earlier.peer == call.peer && earlier.tag == call.tag &&
            earlier.scope == call.scope)
            return &earlier;
    }
    return nullptr;
}

}  // namespace mqdump::record
