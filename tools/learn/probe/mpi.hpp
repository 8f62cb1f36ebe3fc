// MPI, bound at run time, so that one built probe serves every library.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <dlfcn.h>

#include "learn/probe/naps.hpp"
#include "mqdump/mpich_abi.hpp"

namespace mqdump::probe {

/// An argument or a result of any type. A handle is an int in MPICH, and a pointer in Open MPI and the standard ABI. A
/// function that takes or gives an int uses only the lower half.
using Word = uint64_t;

// These are MPICH's, until another family or the standard ABI binds its own.
inline const Abi* abi = &mpich_abi;
inline Word comm_world = 0x44000000;
inline Word comm_self = 0x44000001;
inline Word comm_null = 0x04000000;
inline Word type_byte = 0x4c00010d;
inline Word type_int = 0x4c000405;
inline Word op_sum = 0x58000003;
inline Word info_null = 0x1c000000;
inline Word request_null = mpi_request_null;
inline Word errors_are_fatal = 0x54000000;
inline int tag_ub_key = 0x64400001;
inline int source_wildcard = mpi_any_source;
inline int tag_wildcard = mpi_any_tag;
inline int lock_exclusive = 234;
inline int lock_shared = 235;
inline int mode_no_check = 1024;
inline size_t handle_size = 4;

constexpr int mpi_undefined = -32766;
constexpr int thread_serialized = 2;

struct Status {
    int64_t room[4];
};

/// The handle as the library has it inside, and as mqdump reports it. Its object must be alive.
inline Word inner_handle(Word handle) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto read = [](Word object) { return *reinterpret_cast<const uint32_t*>(object); };
    return abi == &standard_abi ? from_standard_handle(handle, read).value_or(0) : handle;
}

/// An array of handles, as MPI takes it.
class Handles {
public:
    explicit Handles(size_t count = 0, Word handle = 0) {
        while (size() < count)
            push_back(handle);
    }

    size_t size() const { return bytes_.size() / handle_size; }
    void push_back(Word handle) { bytes_.append_range(std::as_bytes(std::span(&handle, 1)).first(handle_size)); }
    void* at(size_t index) { return &bytes_[index * handle_size]; }
    const void* at(size_t index) const { return &bytes_[index * handle_size]; }
    void set(size_t index, Word handle) { std::memcpy(at(index), &handle, handle_size); }
    Word operator[](size_t index) const {
        Word handle = 0;
        std::memcpy(&handle, at(index), handle_size);
        return handle;
    }

private:
    std::vector<std::byte> bytes_;
};

inline void* mpi_library = nullptr;

inline bool is_open_mpi() {
    return dlsym(mpi_library, "ompi_mpi_comm_world") != nullptr;
}

inline void* find_function(const std::string& name) {
    return dlsym(mpi_library, ("PMPI_" + name).c_str());
}

/// Calls PMPI_`name`. Arguments must have the types that MPI declares. Errors are fatal inside MPI.
template <class... Args>
void mpi(const char* name, Args... args) {
    void* function = find_function(name);
    if (function == nullptr)
        throw std::runtime_error(std::string("the library has no PMPI_") + name);
    const NappingCall call;
    reinterpret_cast<int (*)(Args...)>(function)(args...);
}

/// For the many functions whose last argument receives a handle.
template <class... Args>
Word mpi_handle(const char* name, Args... args) {
    Word result = 0;
    mpi(name, args..., &result);
    return result;
}

/// The same for a number.
template <class... Args>
int mpi_result(const char* name, Args... args) {
    return static_cast<int>(mpi_handle(name, args...));
}

inline Word make_group(const std::vector<int>& world_ranks) {
    return mpi_handle("Group_incl", mpi_handle("Comm_group", comm_world), static_cast<int>(world_ranks.size()),
                      world_ranks.data());
}

inline bool is_complete(Word request) {
    int flag = 0;
    Status status{};
    mpi("Request_get_status", request, &flag, &status);
    return flag != 0;
}

inline void wait(Word request) {
    Status status{};
    mpi("Wait", &request, &status);
}

inline void cancel(Word request) {
    mpi("Cancel", &request);
    wait(request);
}

inline bool has_arrived(int source, int tag, Word comm) {
    int flag = 0;
    Status status{};
    mpi("Iprobe", source, tag, comm, &flag, &status);
    return flag != 0;
}

}  // namespace mqdump::probe
