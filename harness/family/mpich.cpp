// MPICH, and the libraries derived from it, such as MVAPICH.

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "family/families.hpp"
#include "mqdump/mpich_abi.hpp"

namespace mqdump {
namespace {

/// HPE names its library after the compiler that it is for.
constexpr std::array<std::string_view, 6> cray_libraries = {"libmpi_cray",   "libmpi_gnu", "libmpi_intel",
                                                            "libmpi_nvidia", "libmpi_amd", "libmpi_aocc"};

Family::Names library_names() {
    Family::Names names = {"libmpi.so.12", "libmpich.so.12", "libmpi.so", "libmpi_abi.so"};
    names.append_range(cray_libraries);
    return names;
}

const char* refusal(std::string_view library) {
    if (std::ranges::any_of(cray_libraries, [&](std::string_view name) { return library.starts_with(name); }))
        return "is HPE Cray's MPI, which mqdump does not probe";
    return library.starts_with("libmpi_abi.so.0")
               ? "has a draft of the standard ABI, which mqdump cannot read; link the program with libmpi.so"
               : nullptr;
}

template <Handle::Kind kind>
bool is_handle_of(MpiHandle handle) {
    return Handle(static_cast<uint32_t>(handle)).is(kind);
}

constexpr int32_t lowest_creation_tag = 1 << 22;

/// Non-blocking collectives count their tags on from MPIR_FIRST_NBC_TAG. In time they reach MPIR_TAG_COLL_BIT, which
/// the blocking calls that create communicators set.
CollectiveTag classify_tag(int32_t tag) {
    return tag < 0 || tag >= lowest_creation_tag ? CollectiveTag::either
           : tag <= last_blocking_collective_tag ? CollectiveTag::blocking
                                                 : CollectiveTag::nonblocking;
}

/// Where MPIR_TAG_COLL_BIT lies depends on the transport, but it is above every tag of the program.
std::optional<int32_t> creation_tag(int32_t tag) {
    if (tag < lowest_creation_tag)
        return std::nullopt;
    return tag - static_cast<int32_t>(std::bit_floor(static_cast<uint32_t>(tag)));
}

bool is_flat(std::string_view call) {
    return call == "MPI_Gatherv";
}

/// The root of a binomial tree hears from the ranks 1, 2, 4, ... places after it, in that order.
bool follows_another_child(int32_t distance) {
    return distance > 1 && std::has_single_bit(static_cast<uint32_t>(distance));
}

bool affects_layout(std::string_view name) {
    static const std::set<std::string_view> variables = {
        "CH4_NETMOD",  "CH4_NUM_VCIS",   "CH4_RESERVE_VCIS", "OFI_USE_PROVIDER",          "CH4_OFI_ENABLE_TAGGED",
        "UCX_DT_RECV", "CH4_CMA_ENABLE", "CH4_XPMEM_ENABLE", "CH4_SHM_POSIX_TOPO_ENABLE", "CH4_SHM_POSIX_EAGER"};
    for (const std::string_view prefix : {"MPIR_CVAR_", "MPIR_PARAM_", "MPICH_", "MVP_"})
        if (name.starts_with(prefix) && variables.contains(name.substr(prefix.size())))
            return true;
    return false;
}

/// A second VCI shows where further ones keep their queues. Builds that allow only one refuse to start, or hang.
std::optional<Environment> with_two_vcis(Environment settings) {
    const auto counts_vcis = [](const auto& entry) { return entry.first.ends_with("CH4_NUM_VCIS"); };
    std::erase_if(settings, [&](const auto& entry) { return counts_vcis(entry) && entry.second == "1"; });
    if (std::ranges::any_of(settings, counts_vcis))
        return std::nullopt;
    settings["MPIR_CVAR_CH4_NUM_VCIS"] = "2";
    return settings;
}

}  // namespace

const Family& mpich_family() {
    static const Family family{
        .name = "MPICH",
        .own_symbol = nullptr,
        .files = {.libraries = library_names(), .refusal = refusal},
        .functions = {.internal = "MPID_Init",
                      .entry_prefixes = {"pmpir_", "internal_"},
                      .progress_threads = {"progress_fn"},
                      .polling = {"MPIDI_CH3I_Progress", "MPIDI_progress_test", "MPIDI_POSIX_mpi_release_gather_gather",
                                  "MPIDI_POSIX_mpi_release_gather_release"},
                      .data_work = {"MPIR_Typerep_pack", "MPIR_Typerep_unpack", "MPIR_Typerep_copy",
                                    "MPIR_Segment_pack", "MPIR_Segment_unpack", "MPIR_Localcopy", "MPIR_Reduce_local",
                                    "MPIDIG_compute_acc_op", "do_accumulate_op"}},
        .build = {.version_strings = {"MPII_Version_string", "MPIR_Version_string"},
                  .device_strings = {"MPII_Version_device", "MPIR_Version_device"},
                  .request_types = {"MPIR_Request", "MPID_Request"},
                  .debugger_list = "MPIR_Sendq_head"},
        .handles = {.size = sizeof(uint32_t),
                    .null_request = [](Target& /*process*/) { return MpiHandle{mpi_request_null}; },
                    .is_communicator = is_handle_of<Handle::communicator>,
                    .is_request = is_handle_of<Handle::request>,
                    .is_window = is_handle_of<Handle::window>,
                    .is_group = is_handle_of<Handle::group>},
        .collectives = {classify_tag, creation_tag, is_flat, follows_another_child},
        .coverage = {.is_whole = true, .has_windows = true},
        .settings = {.prefixes = {"MPIR_", "MPICH_", "MVP_"},
                     .affects_layout = affects_layout,
                     .widen = with_two_vcis,
                     .for_probe = [](bool /*uses_ucx*/) { return Environment(); }},
        .launcher = {.programs = {"mpiexec.hydra", "mpiexec.mpich", "mpiexec"},
                     .daemon = "hydra_pmi_proxy",
                     .loopback_options = {"-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"}}};
    return family;
}

}  // namespace mqdump
