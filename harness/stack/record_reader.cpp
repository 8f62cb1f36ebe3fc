#include "stack/record_reader.hpp"

#include <cstring>
#include <ranges>

namespace mqdump {
namespace {

/// Calls `each` with the key and the entry of each place that is taken.
template <class Entry, size_t size>
void for_each(const record::Table<Entry, size>& table, auto each) {
    for (size_t place = 0; place < size; ++place)
        if (table.keys[place] != 0)
            each(table.keys[place], table.entries[place]);
}

template <class T>
std::vector<T> read_array(Target& memory, uint64_t address, uint64_t count) {
    constexpr uint64_t most = 1 << 20;
    std::vector<T> values(count <= most ? count : 0);
    return memory.read(Address(address), std::as_writable_bytes(std::span(values))) ? values : std::vector<T>();
}

/// The memory may hold any byte where it should have a bool.
bool is_set(const bool& flag) {
    return *reinterpret_cast<const uint8_t*>(&flag) != 0;
}

}  // namespace

RecordCopy::RecordCopy(Target& memory, Address address, Extent extent) {
    if (address)
        head_ = memory.read_value<record::Head>(address).value_or(record::Head());
    if (head_.version != record::version)
        return;
    head_.thread_count = std::min<uint32_t>(head_.thread_count, std::tuple_size_v<decltype(memory_->threads)>);
    for (size_t index = 0; index < head_.thread_count; ++index) {
        const size_t thread = offsetof(record::Memory, threads) + index * sizeof(record::Thread);
        progress_ +=
            memory.read_value<uint64_t>(address + static_cast<int64_t>(thread + offsetof(record::Thread, progress)))
                .value_or(0);
    }
    if (extent == Extent::progress)
        return;
    memory_ = std::make_unique_for_overwrite<record::Memory>();
    if (!memory.read(address, std::as_writable_bytes(std::span(memory_.get(), 1)))) {
        head_ = {};
        return;
    }
    for_each(memory_->scopes, [&](uint64_t /*key*/, const record::Scope& scope) {
        groups_[scope.runs] =
            read_array<mqdump_run>(memory, scope.runs, uint64_t{scope.run_count} + scope.remote_run_count);
    });
    for (const record::Thread& thread : std::span(memory_->threads).first(head_.thread_count))
        for (const record::Call& call : thread.calls) {
            if (call.state != record::Call::State::active || !record::signature_of(call.function).has('Q'))
                continue;
            const auto count = static_cast<uint64_t>(call.count);
            auto& handles = awaited_[call.subject] =
                head_.handle_size == sizeof(MpiHandle)
                    ? read_array<MpiHandle>(memory, call.subject, count)
                    : std::ranges::to<std::vector<MpiHandle>>(read_array<uint32_t>(memory, call.subject, count));
            std::erase(handles, head_.null_request);
        }
}

class RecordCopy::Decoder {
public:
    Decoder(const RecordCopy& copy, Code& code, Record& record)
        : copy_(copy), memory_(*copy.memory_), code_(code), record_(record) {}

    void run() {
        for (const record::Thread& thread : std::span(memory_.threads).first(copy_.head_.thread_count))
            add(thread);
        std::map<uint16_t, size_t> by_slot;
        for_each(memory_.scopes, [&](uint64_t /*key*/, const record::Scope& scope) {
            by_slot[scope.id.slot()] = record_.scopes.size();
            add(scope);
        });
        for (const auto& [slot, index] : by_slot)
            scopes_[slot] = &record_.scopes[index];
        for_each(memory_.requests, [&](uint64_t key, const record::Request& in) {
            record_.requests.push_back({key & ~record::Request::is_awaited, in.function, in.state, in.scope.value,
                                        in.peer, in.tag, in.bytes, in.order});
        });
        std::ranges::sort(record_.requests, {}, &RecordedRequest::order);
        for_each(memory_.channels, [&](uint64_t bits, const record::Channel& in) {
            if (const auto key = std::bit_cast<record::Channel::Key>(bits); scopes_.contains(key.slot))
                scopes_[key.slot]->channels.push_back(
                    {key.is_send != 0, static_cast<int32_t>(key.peer), in.tag, is_set(in.has_other_tags), in.total});
        });
        for_each(memory_.locks, [&](uint64_t /*key*/, const record::Lock& lock) {
            if (const auto found = scopes_.find(lock.window.slot());
                found != scopes_.end() && found->second->id == lock.window.value)
                found->second->locks[lock.target] = is_set(lock.is_exclusive);
        });
        add_logs();
    }

private:
    PlaceIndex place_of(uint64_t caller) {
        const auto [entry, is_new] = places_.try_emplace(caller, static_cast<PlaceIndex>(record_.places.size()));
        if (is_new)
            record_.places.push_back(code_.describe_in_source(Address(caller) - 1).front());
        return entry->second;
    }

    void add(const record::Thread& in) {
        RecordedThread& thread = record_.threads.emplace_back(in.id);
        for (uint64_t left = std::min<uint64_t>(in.call_count, in.calls.size()); left > 0; --left) {
            const record::Call& call = in.calls[(in.call_count - left) % in.calls.size()];
            const record::Signature& signature = record::signature_of(call.function);
            thread.calls.push_back({call.function, place_of(call.caller), call.state, call.scope.value, call.peer,
                                    call.tag, call.source, call.receive_tag, call.count, call.bytes, call.op,
                                    call.repeats,
                                    signature.kind == record::Kind::send || signature.has('Q') ? 0 : call.subject});
            if (thread.calls.back().is_active() && signature.has('Q'))
                thread.calls.back().awaited = copy_.awaited_.at(call.subject);
        }
    }

    void add(const record::Scope& in) {
        const std::vector<mqdump_run>& runs = copy_.groups_.at(in.runs);
        const auto middle = runs.begin() + std::min<int64_t>(in.run_count, std::ssize(runs));
        record_.scopes.push_back({.id = in.id.value,
                                  .kind = in.kind,
                                  .handle = in.handle,
                                  .identity = runs.empty() ? 0 : in.identity,
                                  .name = std::string(in.name, strnlen(in.name, sizeof in.name)),
                                  .rank = runs.empty() ? 0 : in.rank,
                                  .group = Group({runs.begin(), middle}),
                                  .remote_group = Group({middle, runs.end()}),
                                  .is_uncounted = is_set(in.is_uncounted),
                                  .collectives = in.collectives,
                                  .digest = in.digest});
    }

    // Backwards, since the oldest entries of a slot may be those of a scope that has been freed.
    void add_logs() {
        const auto& kept = memory_.collectives;
        std::vector<std::optional<uint16_t>> indices(kept.keys.size());
        const uint64_t size = memory_.head.log_size;
        for (uint64_t back = 1; back <= std::min<uint64_t>(size, memory_.log.size()); ++back) {
            const auto [slot, collective] = memory_.log[(size - back) % memory_.log.size()];
            const auto found = scopes_.find(slot);
            if (found == scopes_.end())
                continue;
            if (RecordedScope& scope = *found->second;
                collective < indices.size() && scope.log.size() < scope.collectives) {
                if (const record::Collective& in = kept.entries[collective]; !indices[collective]) {
                    indices[collective] = static_cast<uint16_t>(record_.collectives.size());
                    record_.collectives.push_back({in.function, place_of(in.caller), in.root, in.op, in.bytes});
                }
                scope.log.push_back(*indices[collective]);
            } else {
                scopes_.erase(found);
            }
        }
        for (RecordedScope& scope : record_.scopes)
            std::ranges::reverse(scope.log);
    }

    const RecordCopy& copy_;
    const record::Memory& memory_;
    Code& code_;
    Record& record_;
    std::map<uint64_t, PlaceIndex> places_;
    std::map<uint16_t, RecordedScope*> scopes_;  ///< by slot
};

std::shared_ptr<const Record> RecordCopy::decode(Code& code) const {
    if (head_.version != record::version)
        return nullptr;
    auto record =
        std::make_shared<Record>(head_.gap, head_.rank, head_.world_size, is_set(head_.is_thread_multiple), progress_);
    if (memory_)
        Decoder(*this, code, *record).run();
    return record->is_plausible() ? record : nullptr;
}

}  // namespace mqdump
