add_folder(base USES $<IF:$<BOOL:${MQDUMP_OWN_FMT}>,fmt::fmt-header-only,fmt::fmt> Threads::Threads PRIVATELY_USES PkgConfig::zstd)
add_folder(records USES harness_base nlohmann_json::nlohmann_json)
add_folder(arch USES harness_base)
add_folder(family USES harness_records)
add_folder(host USES harness_family)
add_folder(stack USES harness_arch harness_family)
add_folder(snapshot USES harness_records)

# gdb loads the folders above, which need no ELF or DWARF library.
add_folder(elf USES harness_arch PkgConfig::elf PRIVATELY_USES ZLIB::ZLIB EXCEPT /dwarf_)
add_folder(process USES harness_elf harness_stack)

# libdwarf and libdw export the same names. Each goes into a module of its own, and no program links either.
find_path(LIBDWARF_INCLUDE_DIR libdwarf.h PATH_SUFFIXES libdwarf libdwarf-0 libdwarf-2 REQUIRED)
find_library(LIBDWARF_LIBRARY dwarf REQUIRED)
add_library(mqdump-types MODULE elf/dwarf_types.cpp)
use_headers(mqdump-types harness/base harness/elf)
target_include_directories(mqdump-types SYSTEM PRIVATE "${LIBDWARF_INCLUDE_DIR}")
target_link_libraries(mqdump-types PRIVATE mqdump_options "${LIBDWARF_LIBRARY}")

add_library(mqdump-stacks MODULE elf/dwarf_stacks.cpp)
use_headers(mqdump-stacks harness/arch harness/base harness/elf)
target_link_libraries(mqdump-stacks PRIVATE mqdump_options PkgConfig::dw PkgConfig::elf)

set_target_properties(mqdump-types mqdump-stacks PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${private_libraries}"
    INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS mqdump-types mqdump-stacks LIBRARY DESTINATION lib/mqdump)
