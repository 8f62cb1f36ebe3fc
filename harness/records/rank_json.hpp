// The records as JSON, for snapshots. Snapshots store these names: add to them, never rename.
#pragma once

#include <nlohmann/json.hpp>

#include "records/rank.hpp"

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
    static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
    static void from_json(const json& in, std::optional<T>& value) {
        value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
    }
};

/// Leaves out members that have their default value, and reads a missing one as that.
#define MQDUMP_JSON_WRITE(member)                                                                                      \
    if (!(value.member == defaults.member))                                                                            \
        json[stored_name(#member)] = value.member;
#define MQDUMP_JSON_READ(member)                                                                                       \
    if (const auto found = json.find(stored_name(#member)); found != json.end())                                       \
        found->get_to(value.member);
/// A tuple of references to these members, for a form that needs no names.
#define MQDUMP_MEMBERS(Type, ...)                                                                                      \
    template <class T>                                                                                                 \
        requires std::same_as<std::remove_const_t<T>, Type>                                                            \
    auto members_of(T& value) {                                                                                        \
        return std::tuple_cat(NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(MQDUMP_MEMBER, __VA_ARGS__)) std::tuple());     \
    }
#define MQDUMP_MEMBER(member) std::tie(value.member),
#define MQDUMP_JSON(Type, ...)                                                                                         \
    MQDUMP_MEMBERS(Type, __VA_ARGS__)                                                                                  \
    inline void to_json(nlohmann::json& json, const Type& value) {                                                     \
        static const Type defaults{};                                                                                  \
        json = nlohmann::json::object();                                                                               \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(MQDUMP_JSON_WRITE, __VA_ARGS__))                                      \
    }                                                                                                                  \
    inline void from_json(const nlohmann::json& json, Type& value) { /* NOLINT(bugprone-macro-parentheses) */          \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(MQDUMP_JSON_READ, __VA_ARGS__))                                       \
    }

namespace mqdump {

constexpr const char* stored_name(const char* member) {
    return std::string_view(member) == "is_waiting" ? "polls" : member;
}

NLOHMANN_JSON_SERIALIZE_ENUM(Activity, {{Activity::unreadable, "unreadable"},
                                        {Activity::computing, "computing"},
                                        {Activity::in_callback, "in_callback"},
                                        {Activity::in_mpi, "in_mpi"},
                                        {Activity::joining, "joining"},
                                        {Activity::helper, "helper"},
                                        {Activity::unattributed, "unattributed"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Phase, {{Phase::unread, "unread"},
                                     {Phase::before_init, "before_init"},
                                     {Phase::running, "running"},
                                     {Phase::finalized, "finalized"},
                                     {Phase::gone, "gone"}})

NLOHMANN_JSON_SERIALIZE_ENUM(Circumstance::Kind, {{Circumstance::Kind::asleep, "asleep"},
                                                  {Circumstance::Kind::on_processor, "on_processor"},
                                                  {Circumstance::Kind::standard_input, "standard_input"},
                                                  {Circumstance::Kind::file, "file"},
                                                  {Circumstance::Kind::pipe, "pipe"},
                                                  {Circumstance::Kind::file_lock, "file_lock"},
                                                  {Circumstance::Kind::socket, "socket"},
                                                  {Circumstance::Kind::mutex, "mutex"},
                                                  {Circumstance::Kind::own_mutex, "own_mutex"},
                                                  {Circumstance::Kind::openmp_team, "openmp_team"},
                                                  {Circumstance::Kind::child_process, "child_process"},
                                                  {Circumstance::Kind::signal_handler, "signal_handler"},
                                                  {Circumstance::Kind::unwinding, "unwinding"},
                                                  {Circumstance::Kind::handling_exception, "handling_exception"},
                                                  {Circumstance::Kind::garbage_collection, "garbage_collection"},
                                                  {Circumstance::Kind::interpreter_exit, "interpreter_exit"},
                                                  {Circumstance::Kind::uncaught_exception, "uncaught_exception"}})

MQDUMP_JSON(Frame, function, module, offset, file, line, is_users, is_inlined, is_python, callee, omitted)
MQDUMP_JSON(Circumstance, kind, name, number, frames)
MQDUMP_JSON(Arguments, communicator, peer, tag, count, requests, window, group)
MQDUMP_JSON(Call, name, caller, arguments, inner, starters)
MQDUMP_JSON(Thread, id, activity, call, frames, run_time, sleeping, is_waiting, caller_state, breakpoint, circumstances,
            naps, caught_polls, only_polled, call_stack, kernel_time)
MQDUMP_JSON(Identity, host, pid, program, launcher_rank, launcher_size, spawned, has_no_mpi, stopped, fatal_signal,
            unknown_python)

/// Text from a target need not be UTF-8. What is not becomes U+FFFD.
inline std::string to_text(const nlohmann::json& json) {
    return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace mqdump
