# The HTML report carries its page and script inside it.
set(page_script "")
foreach(part IN ITEMS data.js operations.js graph.js matrix.js page.js page.html)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page/${part})
    file(READ report/page/${part} text)
    if(part MATCHES js$)
        string(APPEND page_script "${text}")
    else()
        set(page_html "${text}")
    endif()
endforeach()
configure_file(report/page_source.hpp.in page_source.hpp @ONLY)

# Diagnosis and reports work from records alone, and are shared by the command and gdb.
add_folder(diagnose USES harness_records)
add_folder(report USES tools_diagnose)
target_include_directories(tools_report PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

add_folder(learn USES dll_layout harness_host harness_process EXCEPT /probe/)
target_compile_definitions(tools_learn PRIVATE MQDUMP_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
add_folder(collect USES tools_learn harness_snapshot)
add_folder(trace USES harness_elf tools_report)
# Times in a damaged part may overflow.
target_compile_options(tools_trace PRIVATE -fwrapv)
add_folder(cli USES tools_collect tools_report tools_trace CLI11::CLI11 EXCEPT /main)

add_executable(mqdump cli/main.cpp)
target_link_libraries(mqdump PRIVATE tools_cli)
target_link_options(mqdump PRIVATE -Wl,--gc-sections)
set_target_properties(mqdump PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_dependencies(mqdump tvmpich2 mqdump-types mqdump-stacks mqdump-probe)

add_folder(gdb TYPE OBJECT USES harness_host harness_stack tools_report CLI11::CLI11)
add_library(mqdump-gdb MODULE)
target_link_libraries(mqdump-gdb PRIVATE tools_gdb)
target_link_options(mqdump-gdb PRIVATE -Wl,--gc-sections -Wl,--exclude-libs,ALL)
set_target_properties(mqdump-gdb PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${private_libraries}")
foreach(script IN ITEMS mqdump.py mqdump_answers.py)
    configure_file(gdb/${script} "${PROJECT_BINARY_DIR}/share/mqdump/gdb/${script}" COPYONLY)
endforeach()
configure_file(cli/mqdump-use-plugin "${PROJECT_BINARY_DIR}/bin/mqdump-use-plugin" COPYONLY)

# The probe loads libraries that may need a newer C++ runtime than ours, so it brings its own and shows none of it.
file(GLOB_RECURSE probe_sources CONFIGURE_DEPENDS learn/probe/*.cpp)
add_executable(mqdump-probe ${probe_sources})
use_headers(mqdump-probe dll/layout dll/openmpi dll/transports dll/ucx harness/arch harness/base harness/records harness/stack tools/learn)
# Before glibc 2.34, threads and timers have libraries of their own.
target_link_libraries(mqdump-probe PRIVATE mqdump_options Threads::Threads rt)
target_link_options(mqdump-probe PRIVATE -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL -Wl,--gc-sections
    -Wl,--as-needed -Wl,-z,now -Wl,--export-dynamic-symbol=sched_yield -Wl,--export-dynamic-symbol=fopen)
set_target_properties(mqdump-probe PROPERTIES UNSANITIZED ON RUNTIME_OUTPUT_DIRECTORY "${private_libraries}")

# The recorder is loaded into every process of a job, so it needs only the C library.
add_folder(record TYPE MODULE PRIVATELY_USES Threads::Threads)
target_compile_options(tools_record PRIVATE -O2 -fno-exceptions -fno-rtti -fno-tree-vectorize)
target_link_options(tools_record PRIVATE -Wl,-z,defs -Wl,-z,now -Wl,-Bsymbolic-functions -Wl,--gc-sections -Wl,--as-needed)
set_target_properties(tools_record PROPERTIES UNSANITIZED ON LINKER_LANGUAGE C OUTPUT_NAME mqdump-record
    LIBRARY_OUTPUT_DIRECTORY "${private_libraries}")

install(TARGETS mqdump RUNTIME DESTINATION bin)
install(PROGRAMS cli/mqdump-use-plugin DESTINATION bin)
install(TARGETS mqdump-probe mqdump-gdb tools_record RUNTIME DESTINATION lib/mqdump LIBRARY DESTINATION lib/mqdump)
install(FILES gdb/mqdump.py gdb/mqdump_answers.py DESTINATION share/mqdump/gdb)
