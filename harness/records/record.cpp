#include "records/record.hpp"

#include "records/call_kind.hpp"

namespace mqdump {
namespace {

bool is_possible(const Group& group, int32_t world_size) {
    int64_t size = 0;
    return std::ranges::all_of(group.runs(), [&](const mqdump_run& run) {
        const int64_t last = run.first + int64_t{run.stride} * (int64_t{run.count} - 1);
        const bool is_known =
            run.first >= 0 && run.first < world_size && last >= 0 && last < world_size && run.count <= world_size;
        return run.start == size && run.count > 0 && (size += run.count) <= most_ranks &&
               (is_known || (run.first == unknown && run.stride == 0));
    });
}

template <class Value>
const RecordedScope* find_scope(const Record& record, Value value, Value RecordedScope::* member) {
    const auto found = std::ranges::find(record.scopes, value, member);
    return value != 0 && found != record.scopes.end() ? &*found : nullptr;
}

/// For a library whose queues cannot be read.
void take_place_of_library(Rank& rank, const Record& record) {
    const bool has_finalized = std::ranges::any_of(record.threads, [](const RecordedThread& thread) {
        return !thread.calls.empty() && thread.calls.back().function == record::Function::Finalize &&
               !thread.calls.back().is_active();
    });
    rank.phase = has_finalized ? Phase::finalized : Phase::running;
    rank.why_incomplete = std::exchange(rank.problem, {});
    rank.rank = record.rank;
    rank.world_size = record.world_size;
    rank.thread_level = record.is_thread_multiple ? thread_multiple : thread_multiple - 1;
    rank.is_verified = true;
    for (const RecordedScope& scope : record.scopes) {
        if (scope.kind != record::ScopeKind::communicator || scope.group.empty() || has_finalized)
            continue;
        const auto lowest = static_cast<uint64_t>(
            std::min(scope.group.lowest().value_or(most_ranks), scope.remote_group.lowest().value_or(most_ranks)));
        rank.communicators.push_back(
            {.id = lowest << 24 | (scope.identity & 0xfffffe),
             .name = scope.name,
             .handle = scope.handle,
             .send_context = 0,
             .receive_context = 0,
             .rank = scope.rank,
             .size = scope.group.size(),
             .incomplete = (1 << MQDUMP_QUEUE_COUNT) - 1,
             .group = std::make_shared<const Group>(scope.group),
             .remote_group = scope.remote_group.empty() ? nullptr : std::make_shared<const Group>(scope.remote_group)});
    }
}

/// What the stack has given stays.
void add_arguments(const Rank& rank, const Record& record, const RecordedCall& call, Arguments& arguments) {
    const auto add = [](std::optional<int32_t>& argument, int32_t value) {
        if (!argument && value >= any)
            argument = value;
    };
    const RecordedScope* scope = record.scope_with_id(call.scope);
    const bool is_combined = call.signature().kind == record::Kind::send_receive;
    add(arguments.peer, is_combined ? call.source : call.peer);
    add(arguments.tag, is_combined ? call.receive_tag : call.tag);
    if (scope != nullptr && call.signature().has('C') && !arguments.communicator &&
        rank.find_communicator(scope->handle))
        arguments.communicator = scope->handle;
    if (scope != nullptr && call.signature().has('W') && !arguments.window &&
        std::ranges::contains(rank.windows, scope->handle, &Window::handle))
        arguments.window = scope->handle;
    if (call.signature().has('Q') && !arguments.requests)
        arguments.requests = call.awaited;
}

}  // namespace

bool Record::is_plausible() const {
    const auto has_place = [&](const auto& entry) { return entry.place < places.size(); };
    return rank >= 0 && rank < world_size && world_size <= most_ranks && std::ranges::all_of(collectives, has_place) &&
           std::ranges::all_of(
               threads, [&](const RecordedThread& each) { return std::ranges::all_of(each.calls, has_place); }) &&
           std::ranges::all_of(
               scopes,
               [&](const RecordedScope& scope) {
                   return is_possible(scope.group, world_size) && is_possible(scope.remote_group, world_size) &&
                          scope.rank >= 0 && scope.rank <= std::max(scope.group.size() - 1, 0) &&
                          scope.log.size() <= scope.collectives &&
                          std::ranges::all_of(scope.log, [&](uint16_t index) { return index < collectives.size(); });
               });
}

const RecordedScope* Record::scope_with_id(uint32_t id) const {
    return find_scope(*this, id, &RecordedScope::id);
}

const RecordedScope* Record::scope_with_identity(uint64_t identity) const {
    return find_scope(*this, identity, &RecordedScope::identity);
}

const RecordedCollective* Record::collective(const RecordedScope& scope, uint64_t order) const {
    return order >= scope.first_logged() && order < scope.collectives
               ? &collectives[scope.log[order - scope.first_logged()]]
               : nullptr;
}

// In a container, a thread knows itself by another number than we do.
const RecordedCall* Record::call_of(const Thread& thread) const {
    std::vector<const RecordedCall*> same;
    for (const RecordedThread& each : threads)
        if (const RecordedCall* call = each.active_call();
            call != nullptr && thread.call && call->signature().name == thread.call->name) {
            if (each.id == thread.id)
                return call;
            same.push_back(call);
        }
    return same.size() == 1 && !std::ranges::contains(threads, thread.id, &RecordedThread::id) ? same.front() : nullptr;
}

bool has_recorded_handles(const Rank& rank) {
    return std::ranges::any_of(rank.record->scopes,
                               [&](const RecordedScope& scope) { return rank.find_communicator(scope.handle); });
}

void attach_record(Rank& rank, std::shared_ptr<const Record> record) {
    if (rank.record = std::move(record); !rank.record)
        return;
    rank.movement += rank.record->progress;
    if (rank.record->gap != record::Gap::none || rank.by_other_plugin)
        return;
    if (rank.phase == Phase::unread)
        take_place_of_library(rank, *rank.record);
    if (!has_recorded_handles(rank))
        return;
    for (Thread& thread : rank.threads)
        if (const RecordedCall* call = rank.record->call_of(thread); call != nullptr && thread.call->inner.empty())
            add_arguments(rank, *rank.record, *call, thread.call->arguments);
}

}  // namespace mqdump
