// Open MPI 4.1 and 5.0.

#include "family/families.hpp"

namespace mqdump {
namespace {

bool is_object(MpiHandle handle) {
    constexpr MpiHandle lowest = 1 << 12;
    return handle >= lowest && handle % 8 == 0;
}

/// The program may have its own copy of the object, and this variable points to whichever is in use.
MpiHandle null_request(Target& process) {
    const auto variable = process.find_symbol("ompi_request_null_addr");
    return variable ? process.read_value<MpiHandle>(*variable).value_or(0) : 0;
}

/// The plug-in gives these tags without their minus sign. Where those of non-blocking collectives start depends on the
/// release. The highest are those of neighbourhood collectives.
CollectiveTag classify_tag(int32_t tag) {
    constexpr int32_t last_blocking = 26;
    constexpr int32_t last_of_either = 33;
    constexpr int32_t first_of_neighbours = INT32_MAX / 2;
    return tag >= 0 && tag <= last_blocking                    ? CollectiveTag::blocking
           : tag > last_of_either && tag < first_of_neighbours ? CollectiveTag::nonblocking
                                                               : CollectiveTag::either;
}

/// Every network below ob1 or UCX has the same queues, so the probe stays in shared memory. It does without the
/// components that only take time to start.
Environment for_probe(bool uses_ucx) {
    return {{"HOME", "/nonexistent"},  // it must have one, and would load the components that it finds there
            {"OMPI_MCA_pml", uses_ucx ? "ucx" : "ob1"},
            {"OMPI_MCA_btl", "self,vader"},
            {"OMPI_MCA_pml_ucx_tls", "any"},
            {"OMPI_MCA_pml_ucx_devices", "any"},
            {"OMPI_MCA_coll", "^han,hcoll,ucc,sm,cuda,adapt"},
            {"OMPI_MCA_osc", "rdma,sm"},
            {"OMPI_MCA_accelerator", "null"},
            {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
            {"OMPI_MCA_mpi_yield_when_idle", "1"}};
}

}  // namespace

const Family& open_mpi_family() {
    static const Family family{
        .name = "Open MPI",
        .own_symbol = "mca_pml_base_selected_component",
        .files = {.libraries = {"libmpi.so.40"},
                  .refusal = [](std::string_view /*library*/) -> const char* { return nullptr; }},
        .functions = {.internal = "ompi_mpi_init",
                      .entry_prefixes = {},
                      .progress_threads = {},
                      .polling = {"opal_progress", "ompi_sync_wait_mt"},
                      .data_work = {"opal_convertor_pack", "opal_convertor_unpack",
                                    "opal_datatype_copy_content_same_ddt", "process_vm_readv", "process_vm_writev"},
                      .has_components = true},
        .build = {.version_strings = {"ompi_version_string"},
                  .device_strings = {},
                  .request_types = {},
                  .debugger_list = nullptr},
        .handles = {.size = sizeof(MpiHandle),
                    .null_request = null_request,
                    .is_communicator = is_object,
                    .is_request = is_object,
                    .is_window = is_object,
                    .is_group = is_object},
        // It chooses among many algorithms as it runs, so nothing is assumed of their shape.
        .collectives = {.classify_tag = classify_tag,
                        .creation_tag = [](int32_t /*tag*/) { return std::optional<int32_t>(); },
                        .is_flat = [](std::string_view call) { return call == "MPI_Gatherv"; },
                        .follows_another_child = [](int32_t /*distance*/) { return false; }},
        .coverage = {.is_whole = false, .has_windows = false},
        .settings = {.prefixes = {"OMPI_", "ORTE_", "PRTE_"},
                     .affects_layout = [](std::string_view /*name*/) { return false; },
                     .widen = [](Environment /*settings*/)  // NOLINT(performance-unnecessary-value-param)
                     { return std::optional<Environment>(); },
                     .for_probe = for_probe},
        .launcher = {.programs = {"mpirun.openmpi", "orterun", "mpirun"},
                     .daemon = "prterun",
                     .loopback_options = {"--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}}};
    return family;
}

}  // namespace mqdump
