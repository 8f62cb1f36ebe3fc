#include "record/scopes.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>

#include "mqdump/group.hpp"
#include "record/trace_part.hpp"

namespace mqdump::record {
namespace {

/// How often this rank has been at a meeting of the same members, with the same tag.
constinit Table<uint64_t, 256> meetings{};

std::span<mqdump_run> runs_of(const Scope& scope) {
    return {pointer<mqdump_run>(scope.runs), scope.run_count + scope.remote_run_count};
}

template <class T>
auto allocate(size_t count) {
    return std::unique_ptr<T[], decltype(&std::free)>(static_cast<T*>(std::calloc(count, sizeof(T))), std::free);
}

/// Appends the runs of one of a communicator's groups to the scope's, and returns how many they are; 0 on failure.
uint32_t add_group(Scope& scope, void* get_group) {
    Word group = 0;
    Word world_group = 0;
    int size = 0;
    invoke(queries.comm_group, abi.comm_world, &world_group);
    invoke(get_group, scope.handle, &group);
    invoke(queries.group_size, group, &size);
    const auto count = static_cast<size_t>(size);
    const auto ranks = allocate<int>(2 * count);
    const auto runs = allocate<mqdump_run>(count);
    size_t run_count = 0;
    if (ranks && runs) {
        std::iota(&ranks[0], &ranks[count], 0);
        if (scope.handle != abi.comm_world)
            invoke(queries.group_translate_ranks, group, size, &ranks[0], world_group, &ranks[count]);
        for (int32_t rank = 0; rank < size; ++rank) {
            const int32_t member = scope.handle == abi.comm_world ? rank : std::max<int>(ranks[count + rank], unknown);
            if (run_count == 0 || !extend(runs[run_count - 1], member))
                runs[run_count++] = {rank, 1, member, 0};
        }
    }
    invoke(queries.group_free, &group);
    invoke(queries.group_free, &world_group);
    const size_t before = runs_of(scope).size();
    auto* all =
        static_cast<mqdump_run*>(std::realloc(runs_of(scope).data(), (before + run_count + 1) * sizeof runs[0]));
    if (all == nullptr)
        return 0;
    std::copy_n(runs.get(), run_count, all + before);
    scope.runs = word(all);
    return static_cast<uint32_t>(run_count);
}

/// The same on both sides of an intercommunicator.
uint64_t digest_of_members(const Scope& scope) {
    const auto digest_of = [](std::span<const mqdump_run> runs) {
        return std::ranges::fold_left(runs, uint64_t{0}, [](uint64_t digest, const mqdump_run& run) {
            return mix(mix(mix(digest, run.first), run.stride), run.count);
        });
    };
    return digest_of(runs_of(scope).first(scope.run_count)) + digest_of(runs_of(scope).last(scope.remote_run_count));
}

Scope* add_scope(ScopeKind kind, Word handle) {
    if (Scope* stale = find(memory.scopes, scope_key(kind, handle)))
        free_scope(*stale);
    Scope* scope = claim(memory.scopes, scope_key(kind, handle));
    if (scope != nullptr) {
        const auto slot = static_cast<uint32_t>(scope - memory.scopes.entries.data());
        const uint32_t generation = (scope->id.value >> 16) % UINT16_MAX + 1;
        *scope = {.handle = handle, .id = {generation << 16 | slot}, .kind = kind};
    }
    return scope;
}

uint64_t lock_key(const Scope& window, int32_t target) {
    return uint64_t{window.id.value} << 32 | static_cast<uint32_t>(target);
}

}  // namespace

void add_predefined_communicators() {
    set_name(*add_communicator(abi.comm_world, 1), "MPI_COMM_WORLD");
    set_name(*add_communicator(abi.comm_self, 2), "MPI_COMM_SELF");
}

Scope* add_communicator(Word handle, uint64_t origin) {
    Scope* scope = handle != abi.comm_null ? add_scope(ScopeKind::communicator, handle) : nullptr;
    if (scope == nullptr)
        return nullptr;
    int is_inter = 0;
    invoke(queries.comm_rank, handle, &scope->rank);
    invoke(queries.comm_test_inter, handle, &is_inter);
    scope->run_count = add_group(*scope, queries.comm_group);
    scope->remote_run_count = is_inter != 0 ? add_group(*scope, queries.comm_remote_group) : 0;
    const bool is_whole = scope->run_count > 0 && (is_inter == 0 || scope->remote_run_count > 0) &&
                          std::ranges::all_of(runs_of(*scope), [](const mqdump_run& run) { return run.first >= 0; });
    scope->identity = is_whole && origin != 0 ? mix(origin, digest_of_members(*scope)) : 0;
    return scope;
}

void add_meeting(Word handle, int32_t tag) {
    Scope* scope = add_communicator(handle, mix(3, static_cast<uint32_t>(tag)));
    if (scope == nullptr || scope->identity == 0)
        return;
    uint64_t* count = find(meetings, scope->identity);
    count = count != nullptr ? count : claim(meetings, scope->identity);
    scope->identity = count != nullptr ? mix(scope->identity, fetch_add(*count, 1)) : 0;
}

Scope* add_duplicate(ScopeKind kind, Word handle, const Scope& parent, uint64_t order) {
    auto runs = allocate<mqdump_run>(runs_of(parent).size() + 1);
    Scope* scope = runs ? add_scope(kind, handle) : nullptr;
    if (scope == nullptr)
        return nullptr;
    std::ranges::copy(runs_of(parent), runs.get());
    scope->runs = word(runs.release());
    scope->run_count = parent.run_count;
    scope->remote_run_count = parent.remote_run_count;
    scope->rank = parent.rank;
    scope->identity = parent.identity != 0 ? mix(parent.identity, order) : 0;
    return scope;
}

void set_name(Scope& scope, const char* name) {
    // Of a file's path, the end says most.
    const std::string_view text(name);
    const size_t length = std::min(text.size(), sizeof scope.name - 1);
    *std::copy_n(scope.kind == ScopeKind::file ? text.end() - length : text.begin(), length, scope.name) = '\0';
    trace::add_name(scope);
}

void free_scope(Scope& scope) {
    for (size_t place = 0; scope.has_channels && place < memory.channels.keys.size(); ++place)
        if (const uint64_t key = load(memory.channels.keys[place]);
            key != 0 && std::bit_cast<Channel::Key>(key).slot == scope.id.slot()) {
            memory.channels.entries[place] = {};
            store(memory.channels.keys[place], 0);
        }
    void* runs = runs_of(scope).data();
    release(memory.scopes, scope);
    std::free(runs);
}

int32_t world_rank_of(const Scope& scope, int32_t peer) {
    return member_at(runs_of(scope).last(scope.remote_run_count > 0 ? scope.remote_run_count : scope.run_count), peer);
}

uint64_t log_collective(Scope& scope, const Call& call) {
    // The two sides of an intercommunicator rightly differ in these, and a file's members in their sizes.
    const bool is_inter = scope.remote_run_count > 0;
    Collective collective{.caller = call.caller,
                          .bytes = is_inter || scope.kind == ScopeKind::file ? unknown : call.bytes,
                          .root = is_inter ? unknown : call.peer,
                          .function = call.function,
                          .op = call.op};
    const auto key = [&] {
        return mix(collective.term(collective.caller), static_cast<uint64_t>(collective.bytes)) | 1;
    };
    Collective* kept = find(memory.collectives, key());
    if (kept == nullptr) {
        // Sizes that change at every call must leave room for the calls to come.
        static uint64_t sized = 0;
        if (fetch_add(sized, 1) >= memory.collectives.keys.size() / 2)
            collective.bytes = unknown;
        if (kept = find(memory.collectives, key()); kept == nullptr && (kept = claim(memory.collectives, key())))
            *kept = collective;
    }
    memory.log[fetch_add(memory.head.log_size, 1) % memory.log.size()] = {
        scope.id.slot(),
        kept != nullptr ? static_cast<uint16_t>(kept - memory.collectives.entries.data()) : LogEntry::not_kept};
    scope.digest += collective.term(scope.collectives);
    return scope.collectives++;
}

void add_lock(const Scope& window, int32_t target, bool is_exclusive) {
    if (Lock* lock = claim(memory.locks, lock_key(window, target)))
        *lock = {target, window.id, is_exclusive};
    else
        find_scope(window.id)->is_uncounted = true;
}

void remove_lock(const Scope& window, int32_t target) {
    if (const Lock* lock = find(memory.locks, lock_key(window, target)))
        release(memory.locks, *lock);
}

}  // namespace mqdump::record
