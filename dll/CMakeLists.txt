# Damaged offsets and strides may overflow. They wrap to a size or an address that the read then checks.
add_compile_options(-fwrapv)

add_folder(layout)
# For the fields.def of each folder. Ninja would take a `..` after a link for a missing file, and always rebuild.
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${CMAKE_CURRENT_BINARY_DIR}/layout.include/fields" SYMBOLIC)
add_folder(target USES dll_layout)
add_folder(view USES dll_target)
add_folder(ucx USES dll_target)
add_folder(mpich USES dll_view)
add_folder(transports USES dll_mpich dll_ucx)
add_folder(openmpi USES dll_view dll_ucx)
add_folder(abi TYPE OBJECT USES dll_transports dll_openmpi)

add_library(tvmpich2 SHARED)
target_link_libraries(tvmpich2 PRIVATE dll_abi)
# A guest in someone else's debugger brings its own C++ runtime, and shows none of it.
target_link_options(tvmpich2 PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections -Wl,--as-needed
    "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map")
set_target_properties(tvmpich2 PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib" NO_SONAME ON)
add_custom_command(TARGET tvmpich2 POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${private_libraries}"
    COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:tvmpich2> "${private_libraries}/libtvmpich.so")

add_library(mqdump-dll-name SHARED abi/dll_name.c)
target_link_libraries(mqdump-dll-name PRIVATE mqdump_options)
set_target_properties(mqdump-dll-name PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

install(TARGETS tvmpich2 mqdump-dll-name LIBRARY DESTINATION lib)
install(FILES $<TARGET_FILE:tvmpich2> DESTINATION lib/mqdump RENAME libtvmpich.so)
