// Takes from the recorder, if it is loaded, the envelopes that the library does not keep.

#include <cstring>
#include <map>

#include "mqdump/record_format.hpp"
#include "view/view.hpp"

namespace mqdump::dll {
namespace {

bool lacks_envelope(const mqdump_operation& operation) {
    return operation.queue != mqs_unexpected_messages && operation.state != mqdump_state_complete &&
           (operation.flags & (mqdump_flag_collective | mqdump_flag_partitioned)) == 0 &&
           (operation.peer == MQDUMP_UNKNOWN || operation.tag == MQDUMP_UNKNOWN || operation.bytes == MQDUMP_UNKNOWN);
}

/// Null unless it is whole, and of this release and byte order.
std::unique_ptr<record::Memory> read_record(const Target& target) {
    const auto address = target.variable(record::symbol);
    auto memory = address ? std::make_unique_for_overwrite<record::Memory>() : nullptr;
    const auto copy = [&] {
        std::memcpy(memory.get(), target.read(*address, sizeof *memory).bytes().data(), sizeof *memory);
    };
    return memory && Reader::if_readable(copy) && memory->head.version == record::version &&
                   memory->head.gap == record::Gap::none
               ? std::move(memory)
               : nullptr;
}

/// A send that is small may wait with no request, and the only one would then be another's.
bool is_request_of(const mqdump_operation& operation, const record::Call& call) {
    constexpr int64_t surely_large = 1 << 16;
    return operation.buffer != 0 ? operation.buffer == call.subject
                                 : record::signature_of(call.function).is_synchronous() || call.bytes > surely_large;
}

}  // namespace

void View::complete_from_record(const Target& target) {
    const auto memory = std::ranges::any_of(operations_, lacks_envelope) ? read_record(target) : nullptr;
    if (!memory)
        return;
    const auto complete = [&](mqdump_operation& operation, const auto& source) {
        const record::Scope& scope = memory->scopes.entries[source.scope.slot() % memory->scopes.entries.size()];
        const record::Kind kind = operation.queue == mqs_pending_sends ? record::Kind::send : record::Kind::receive;
        const auto comm = std::ranges::find_if(communicators_, [&](const Communicator& each) {
            return each.handle == scope.handle && each.role == mqdump_role_user;
        });
        const int32_t least = kind == record::Kind::send ? 0 : record::any;
        if (scope.id != source.scope || comm == communicators_.end() ||
            record::signature_of(source.function).kind != kind || source.peer < least ||
            source.peer >= comm->peers().size() || source.tag < least)
            return;
        operation.communicator = comm->index;
        operation.peer = operation.peer != MQDUMP_UNKNOWN ? operation.peer : source.peer;
        operation.tag = operation.tag != MQDUMP_UNKNOWN ? operation.tag : source.tag;
        operation.bytes = operation.bytes != MQDUMP_UNKNOWN || source.bytes < 0 ? operation.bytes : source.bytes;
        operation.flags &= ~mqdump_flag_maybe_collective;
    };

    std::map<uint64_t, const record::Request*> requests;
    for (size_t place = 0; place < memory->requests.keys.size(); ++place)
        if (const uint64_t key = memory->requests.keys[place]; key != 0)
            requests[key & ~record::Request::is_awaited] = &memory->requests.entries[place];
    std::vector<mqdump_operation*> sends;  // that are no request of the program's
    for (mqdump_operation& operation : operations_)
        if (const auto found = requests.find(operation.handle); found != requests.end() && lacks_envelope(operation))
            complete(operation, *found->second);
        else if (found == requests.end() && operation.queue == mqs_pending_sends &&
                 operation.state == mqdump_state_pending && (operation.flags & mqdump_flag_collective) == 0)
            sends.push_back(&operation);

    for (const record::Thread& thread : memory->threads) {
        const record::Call& call = thread.calls[(thread.call_count - 1) % thread.calls.size()];
        const auto is_own = [&](const mqdump_operation* send) { return is_request_of(*send, call); };
        if (call.state == record::Call::State::active && !record::signature_of(call.function).has('q') &&
            std::ranges::count_if(sends, is_own) == 1)
            if (mqdump_operation& send = **std::ranges::find_if(sends, is_own); lacks_envelope(send))
                complete(send, call);
    }
    publish(std::nullopt);
}

}  // namespace mqdump::dll
