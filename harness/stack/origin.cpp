#include "stack/origin.hpp"

#include <string>

namespace mqdump {
namespace {

struct KnownLibrary {
    std::string_view name_start;
    const char* symbol;
    Origin origin;
};

using enum Origin;

constexpr KnownLibrary known_libraries[] = {
    {"libmpi", "PMPI_Init", mpi},
    {"libmpi", "pmpi_init_", mpi},
    {"libmpi", "pmpi_init_f08_", mpi},
    {"libmpi", "_ZN3MPI4InitEv", mpi},
    {"libmqdump-record", "mqdump_record", mpi},

    {"libc", "gnu_get_libc_version", c_library},
    {"libpthread", "__pthread_get_minstack", c_library},

    {"libucp", "ucp_worker_progress", transport},
    {"libucs", "ucs_async_set_event_handler", transport},
    {"libuct", "uct_iface_open", transport},
    {"libfabric", "fi_getinfo", transport},
    {"libpsm2", "psm2_init", transport},
    {"libpsm_infinipath", "psm_init", transport},
    {"libpmix", "PMIx_Init", transport},
    {"libopen-pal", "opal_progress", transport},
    {"libgomp", "GOMP_parallel", pool},
    {"libomp", "__kmpc_fork_call", pool},
    {"libiomp", "__kmpc_fork_call", pool},
    {"libopenblas", "blas_thread_shutdown_", pool},
    {"libscipy_openblas", "blas_thread_shutdown_", pool},

    {"ld", "_rtld_global", runtime},
    {"[vdso]", "__vdso_clock_gettime", runtime},
    {"libm", "__fpclassify", runtime},
    {"librt", "timer_create", runtime},
    {"libstdc++", "__cxa_demangle", runtime},
    {"libgcc_s", "_Unwind_Resume", runtime},
    {"libucm", "ucm_set_event_handler", runtime},
    {"libuct_ib", "uct_ib_component", runtime},
    {"libuct_cma", "uct_cma_component", runtime},
    {"libibverbs", "ibv_open_device", runtime},
    {"libmlx5", "mlx5dv_query_device", runtime},
    {"librdmacm", "rdma_create_id", runtime},
    {"libpmi", "PMI_Init", runtime},
    {"libpmi", "PMI2_Init", runtime},
    {"libhwloc", "hwloc_topology_init", runtime},
    {"libevent", "event_base_loop", runtime},
    {"libcuda", "cuInit", runtime},
    {"libhsa", "hsa_init", runtime},
};

}  // namespace

Origin origin_of_library(std::string_view file_name, const std::function<bool(const char*)>& exports) {
    for (const KnownLibrary& known : known_libraries)
        if (file_name.starts_with(known.name_start) && exports(known.symbol))
            return known.origin;
    // Open MPI's mca_pml_ob1.so exports mca_pml_ob1_component.
    if (file_name.starts_with("mca_") &&
        exports(std::string(file_name.substr(0, file_name.find('.'))).append("_component").c_str()))
        return mpi;
    return library;
}

}  // namespace mqdump
