// Communicators, windows and files: their members, their collectives and their locks.
#pragma once

#include "record/memory.hpp"

namespace mqdump::record {

/// Set in a scope's key meanwhile. Callbacks may still use it, and then its handle may go to another.
constexpr uint64_t is_being_freed = uint64_t{1} << 63;

inline uint64_t scope_key(ScopeKind kind, Word handle) {
    return (kind == ScopeKind::file ? handle : handle & abi.handle_mask) | (uint64_t{std::to_underlying(kind)} + 1)
                                                                               << 60;
}

/// Null if it was made by a call that is not recorded, or there was no room for it.
inline Scope* find_scope(ScopeKind kind, Word handle) {
    Scope* scope = find(memory.scopes, scope_key(kind, handle));
    return scope != nullptr ? scope : find(memory.scopes, scope_key(kind, handle) | is_being_freed);
}

/// Null once it has been freed.
inline Scope* find_scope(ScopeId id) {
    Scope& scope = memory.scopes.entries[id.slot()];
    return id && scope.id == id && load(key_of(memory.scopes, scope)) != 0 ? &scope : nullptr;
}

void add_predefined_communicators();
/// `origin` is the same in every member, or 0.
Scope* add_communicator(Word handle, uint64_t origin);
/// For one that its members have made with this tag, and from no communicator that they share.
void add_meeting(Word handle, int32_t tag);
Scope* add_duplicate(ScopeKind kind, Word handle, const Scope& parent, uint64_t order);
void set_name(Scope& scope, const char* name);
void free_scope(Scope& scope);

/// Of a peer; unknown for what is no rank of this world.
int32_t world_rank_of(const Scope& scope, int32_t peer);

/// Returns how many came before it.
uint64_t log_collective(Scope& scope, const Call& call);

void add_lock(const Scope& window, int32_t target, bool is_exclusive);
void remove_lock(const Scope& window, int32_t target);

}  // namespace mqdump::record
