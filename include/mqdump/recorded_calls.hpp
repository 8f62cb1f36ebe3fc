// The table of recorded_calls.def, as data.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#define COUNTED(...) MQDUMP_COUNTED(__VA_ARGS__)
#define COLLECTIVE(name, fortran, arguments)                                                                           \
    COUNTED(name, fortran, collective, arguments)                                                                      \
    COUNTED(I##fortran, i##fortran, collective, arguments "q")                                                         \
    COUNTED(name##_init, fortran##_init, collective, arguments "--")

namespace mqdump::record {

/// What a call changes in the record.
enum class Kind : uint8_t {
    other,
    init,
    finalize,
    free_type,
    send,
    receive,  ///< or a matched probe, which takes a message just the same
    send_receive,
    probe,
    start,
    complete,
    cancel,
    free_request,
    collective,
    duplicate,  ///< a collective that makes something with the same members
    meet,       ///< makes a communicator, and is no collective of one that all its members share
    name,
    free_scope,
    lock,
    unlock
};

#define MQDUMP_COUNTED CALL
#define CALL(name, ...) name,
enum class Function : uint16_t {
#include "mqdump/recorded_calls.def"
};
#undef CALL

struct Signature {
    std::string_view name;
    Kind kind;
    std::string_view arguments;

    constexpr bool has(char letter) const { return arguments.contains(letter); }
    constexpr bool is_synchronous() const { return name.contains("Ssend") || name.contains("ssend"); }
    constexpr bool is_buffered() const { return name.contains("Bsend") || name.contains("bsend"); }
    constexpr bool is_collective() const { return kind == Kind::collective || kind == Kind::duplicate; }
    constexpr bool polls() const { return has('f') || name == "MPI_Testsome"; }
};

#define CALL(name, fortran, kind, arguments) {"MPI_" #name, Kind::kind, arguments},
inline constexpr Signature signatures[] = {
#include "mqdump/recorded_calls.def"
};
#undef CALL
#undef MQDUMP_COUNTED

constexpr size_t function_count = std::size(signatures);

/// A number from a target may be no function's. It then gets a signature with no name.
constexpr const Signature& signature_of(Function function) {
    static constexpr Signature none{};
    return static_cast<size_t>(function) < function_count ? signatures[static_cast<size_t>(function)] : none;
}

/// The record has an operator as its place here, counted from 1. The next number stands for any of the user's.
inline constexpr std::array operator_names = {"max", "min",  "sum",  "prod",   "land",   "band",    "lor",
                                              "bor", "lxor", "bxor", "minloc", "maxloc", "replace", "no_op"};

}  // namespace mqdump::record
