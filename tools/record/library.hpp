// The MPI library, bound at run time, so that one recorder serves every family and loads none.
#pragma once

#include <cstring>
#include <span>
#include <utility>

#include <sys/syscall.h>
#include <unistd.h>

#include "mqdump/record_format.hpp"

namespace mqdump::record {

/// Any argument: each is an integer or a pointer. An int has only the lower half.
using Word = uint64_t;

template <class T>
T* pointer(Word word) {
    return reinterpret_cast<T*>(word);  // NOLINT(performance-no-int-to-ptr)
}

inline Word word(const void* address) {
    return reinterpret_cast<Word>(address);
}

inline int32_t thread_id() {
    return static_cast<int32_t>(syscall(SYS_gettid));
}

template <class... Arguments>
int invoke(void* function, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

constexpr int mpi_undefined = -32766;

struct Abi {
    Word handle_mask;
    size_t status_size;
    size_t status_source;  ///< the tag follows it
    Word status_ignore;
    int any_source;
    int proc_null;
    int root;
    int lock_exclusive;
    int thread_multiple;
    Word comm_world;
    Word comm_self;
    Word comm_null;
    Word datatype_null;
    Word request_null;
    Word empty_request;
    std::array<Word, operator_names.size()> operators;

    size_t handle_size() const { return handle_mask == UINT32_MAX ? 4 : 8; }
    Word handle_at(Word array, size_t index = 0) const {
        return handle_size() == 4 ? pointer<uint32_t>(array)[index] : pointer<Word>(array)[index];
    }
    int32_t peer(Word argument) const {
        const auto value = static_cast<int32_t>(argument);
        return value >= 0 ? value : value == any_source ? any : value == root ? own_root : nobody;
    }
    /// Libraries have a few requests of their own, for what is complete from the start.
    bool is_builtin(Word request) const { return handle_size() == 4 ? request >> 30 == 1 : request == empty_request; }
    uint8_t operator_number(Word handle) const;
};

/// What the recorder asks of MPI. None of it communicates.
struct Queries {
    void* comm_rank;
    void* comm_size;
    void* comm_group;
    void* comm_remote_group;
    void* comm_test_inter;
    void* group_size;
    void* group_translate_ranks;
    void* group_free;
    void* query_thread;
    void* test_cancelled;
    void* type_size;
};

extern constinit Abi abi;
extern constinit Queries queries;

/// The C library's, which the recorder replaces.
using Dlsym = void* (*)(void*, const char*) noexcept;
Dlsym real_dlsym();
/// As dlsym, but it leaves no error that the program could take for its own.
void* look_up(void* handle, const char* name);
bool is_recorders(void* address);

/// The next definition after ours: another tool's, or MPI's. Null if there is none.
void* find_next(const char* name);

/// Sets `abi` and `queries`. Returns false for a library that is not known to be of one of the families.
bool bind_library();

}  // namespace mqdump::record
