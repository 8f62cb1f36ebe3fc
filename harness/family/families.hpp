// The families of MPI libraries that mqdump knows, and how a library is put into one.
#pragma once

#include <functional>
#include <span>

#include "base/target.hpp"
#include "records/family.hpp"

namespace mqdump {

const Family& mpich_family();
const Family& open_mpi_family();

std::span<const Family* const> families();

/// Of the library that `defines` speaks for.
const Family& family_of(const std::function<bool(const char* symbol)>& defines);
const Family& family_of(Target& process);
/// Null if there is none.
const Family* family_named(std::string_view name);

/// Whether a file has the name of an MPI library, of any version. A name is only a hint of where to look first.
bool is_named_like_mpi(std::string_view file_name);
/// Whether it has the name that the standard gives to every library with its ABI.
bool is_named_for_standard_abi(std::string_view file_name);

/// The variables that can change how the library, or a transport below it, keeps its queues.
Environment layout_settings(const Family& family, const Environment& environment);

}  // namespace mqdump
