#include "record/library.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>

#include <dlfcn.h>
#include <link.h>

namespace mqdump::record {
namespace {

/// Python loads MPI privately, where RTLD_NEXT does not look. Returns the first module that has it in reach.
void* private_scope() {
    static void* found = nullptr;
    const link_map* map = found == nullptr ? _r_debug.r_map : nullptr;
    for (; map != nullptr && found == nullptr; map = map->l_next)
        if (void* module = *map->l_name != '\0' ? dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {
            if (look_up(module, "PMPI_Init") != nullptr)
                found = module;
            else
                dlclose(module);
        }
    return found;
}

/// The program may have its own copy of a variable, which is then the one in use.
Word variable(const char* name) {
    void* address = look_up(RTLD_DEFAULT, name);
    return word(address != nullptr ? address : find_next(name));
}

Abi open_mpi() {
    Abi result{.handle_mask = UINT64_MAX,
               .status_size = 24,
               .status_source = 0,
               .status_ignore = 0,
               .any_source = -1,
               .proc_null = -2,
               .root = -4,
               .lock_exclusive = 1,
               .thread_multiple = 3,
               .comm_world = variable("ompi_mpi_comm_world"),
               .comm_self = variable("ompi_mpi_comm_self"),
               .comm_null = variable("ompi_mpi_comm_null"),
               .datatype_null = variable("ompi_mpi_datatype_null"),
               .request_null = variable("ompi_request_null"),
               .empty_request = variable("ompi_request_empty")};
    std::ranges::transform(operator_names, result.operators.begin(), [](const char* name) {
        char symbol_name[32];
        std::snprintf(symbol_name, sizeof symbol_name, "ompi_mpi_op_%s", name);
        return variable(symbol_name);
    });
    return result;
}

constexpr Abi mpich = [] {
    Abi result{.handle_mask = UINT32_MAX,
               .status_size = 20,
               .status_source = 8,
               .status_ignore = 1,
               .any_source = -2,
               .proc_null = -1,
               .root = -3,
               .lock_exclusive = 234,
               .thread_multiple = 3,
               .comm_world = 0x44000000,
               .comm_self = 0x44000001,
               .comm_null = 0x04000000,
               .datatype_null = 0x0c000000,
               .request_null = 0x2c000000};
    Word handle = 0x58000000;
    std::ranges::generate(result.operators, [&] { return ++handle; });
    return result;
}();

constexpr Abi standard{
    .handle_mask = UINT64_MAX,
    .status_size = 32,
    .status_source = 0,
    .status_ignore = 0,
    .any_source = -1,
    .proc_null = -3,
    .root = -4,
    .lock_exclusive = 301,
    .thread_multiple = 4096,
    .comm_world = 0x101,
    .comm_self = 0x102,
    .comm_null = 0x100,
    .datatype_null = 0x200,
    .request_null = 0x180,
    .operators = {0x23, 0x22, 0x21, 0x24, 0x30, 0x28, 0x31, 0x29, 0x32, 0x2a, 0x38, 0x39, 0x3c, 0x3d}};

bool choose_abi() {
    int major = 0;
    int minor = 0;
    if (void* get_abi = find_next("PMPI_Abi_get_version"))
        invoke(get_abi, &major, &minor);
    char text[8192] = {};
    if (void* get_version = find_next("PMPI_Get_library_version"))
        invoke(get_version, text, &minor);
    const std::string_view first_line{text, std::strcspn(text, "\n")};
    if (first_line.starts_with("Intel"))
        return false;
    if (major == 1)
        abi = standard;
    else if (find_next("ompi_mpi_comm_world") != nullptr)
        abi = open_mpi();
    else if (first_line.contains("MPICH") || first_line.contains("MVAPICH"))
        abi = mpich;
    return abi.handle_mask != 0;
}

}  // namespace

constinit Abi abi{};
constinit Queries queries{};

uint8_t Abi::operator_number(Word handle) const {
    return static_cast<uint8_t>(std::ranges::find(operators, handle & handle_mask) - operators.begin() + 1);
}

Dlsym real_dlsym() {
    static constinit std::atomic<void*> real = nullptr;
    // The oldest version on x86-64, and on aarch64.
    for (const char* symbol_version : {"GLIBC_2.2.5", "GLIBC_2.17"})
        if (real == nullptr)
            real = dlvsym(RTLD_NEXT, "dlsym", symbol_version);
    return reinterpret_cast<Dlsym>(real.load());
}

void* look_up(void* handle, const char* name) {
    void* found = real_dlsym()(handle, name);
    dlerror();
    return found;
}

bool is_recorders(void* address) {
    Dl_info own{};
    Dl_info other{};
    return address != nullptr && dladdr(&abi, &own) != 0 && dladdr(address, &other) != 0 &&
           own.dli_fbase == other.dli_fbase;
}

void* find_next(const char* name) {
    void* found = look_up(RTLD_NEXT, name);
    void* scope = found == nullptr ? private_scope() : nullptr;
    return scope != nullptr ? look_up(scope, name) : found;
}

bool bind_library() {
    if (abi.handle_mask != 0)
        return true;
    queries = {.comm_rank = find_next("PMPI_Comm_rank"),
               .comm_size = find_next("PMPI_Comm_size"),
               .comm_group = find_next("PMPI_Comm_group"),
               .comm_remote_group = find_next("PMPI_Comm_remote_group"),
               .comm_test_inter = find_next("PMPI_Comm_test_inter"),
               .group_size = find_next("PMPI_Group_size"),
               .group_translate_ranks = find_next("PMPI_Group_translate_ranks"),
               .group_free = find_next("PMPI_Group_free"),
               .query_thread = find_next("PMPI_Query_thread"),
               .test_cancelled = find_next("PMPI_Test_cancelled"),
               .type_size = find_next("PMPI_Type_size_x")};
    return choose_abi();
}

}  // namespace mqdump::record
