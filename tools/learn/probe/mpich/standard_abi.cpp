// The constants of MPI 5.0's standard ABI, which MPICH's libmpi_abi has.

#include "learn/probe/experiments.hpp"

namespace mqdump::probe {

void bind_standard_abi() {
    // A library with an ABI of its own answers -1.
    int major = -1;
    if (find_function("Abi_get_version") != nullptr)
        mpi_result("Abi_get_version", &major);
    if (major != 1)
        return;
    abi = &standard_abi;
    handle_size = sizeof(void*);
    op_sum = 0x21;
    comm_null = 0x100;
    comm_world = 0x101;
    comm_self = 0x102;
    info_null = 0x130;
    errors_are_fatal = 0x141;
    request_null = 0x180;
    int_type.handle = type_int = 0x209;
    byte_type.handle = type_byte = 0x247;
    source_wildcard = -1;
    tag_wildcard = -2;
    lock_exclusive = 301;
    lock_shared = 302;
    tag_ub_key = 501;
}

}  // namespace mqdump::probe
