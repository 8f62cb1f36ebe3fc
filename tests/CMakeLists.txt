find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(test_support STATIC unit/captured.cpp unit/strict_host.cpp)
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC MQDUMP_SNAPSHOTS="${PROJECT_SOURCE_DIR}/fixtures/snapshots")
target_link_libraries(test_support PUBLIC tools_cli)

# Like the command, these programs find the plug-in from the folder above their own.
function(add_test_program name)
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE test_support)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
    add_dependencies(${name} mqdump)
endfunction()

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.cpp)
add_test_program(unit-tests ${unit_tests} ../tools/learn/probe/memory.cpp)
target_link_libraries(unit-tests PRIVATE GTest::gtest_main rapidcheck)
# Debian's RapidCheck uses std::aligned_storage.
target_compile_options(unit-tests PRIVATE -Wno-deprecated-declarations)
include(GoogleTest)
gtest_discover_tests(unit-tests DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT DEBUGINFOD_URLS=)

add_test_program(plain-host live/plain_host.cpp)
add_test_program(print-type live/print_type.cpp)
add_test_program(synthetic-job bench/synthetic_job.cpp)
add_test_program(refresh-benchmark bench/refresh.cpp)
target_link_libraries(refresh-benchmark PRIVATE benchmark::benchmark)

# Without MQDUMP_FUZZ these only run the files that they are given, so that every build checks that they compile.
foreach(name IN ITEMS core layout memory python record snapshot trace)
    add_test_program(fuzz-${name} fuzz/${name}.cpp $<$<NOT:$<BOOL:${MQDUMP_FUZZ}>>:fuzz/run_files.cpp>)
    target_link_options(fuzz-${name} PRIVATE $<$<BOOL:${MQDUMP_FUZZ}>:-fsanitize=fuzzer>)
endforeach()

# It takes only the host and the plug-in, so that a ThreadSanitizer build is small.
add_executable(threads-test threads/sessions_test.cpp unit/captured.cpp)
target_include_directories(threads-test PRIVATE .)
target_compile_definitions(threads-test PRIVATE MQDUMP_SNAPSHOTS="${PROJECT_SOURCE_DIR}/fixtures/snapshots")
target_link_libraries(threads-test PRIVATE harness_host harness_snapshot GTest::gtest_main)
set_target_properties(threads-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
add_dependencies(threads-test tvmpich2)
