#include "view/view.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

namespace mqdump::dll {
namespace {

std::string describe(const Damage& damage) {
    std::array<char, 16> digits{};
    char* end = std::to_chars(digits.begin(), digits.end(), damage.address.value(), 16).ptr;
    return std::string(damage.what).append(" (at 0x").append(digits.data(), end).append(")");
}

}  // namespace

uint64_t Communicator::id_from(uint64_t context) const {
    const int32_t here = group->lowest().value_or(most_ranks);
    const int32_t there = remote_group ? remote_group->lowest().value_or(most_ranks) : most_ranks;
    return static_cast<uint64_t>(std::min(here, there)) << 24 | (context & 0xfffffe);
}

mqdump_operation blank_operation(const Communicator& comm, mqs_op_class queue, uint8_t path) {
    mqdump_operation operation{};
    operation.bytes = operation.count = MQDUMP_UNKNOWN;
    operation.peer = operation.world_peer = operation.tag = MQDUMP_UNKNOWN;
    operation.communicator = comm.index;
    operation.queue = static_cast<uint8_t>(queue);
    operation.state = mqdump_state_pending;
    operation.path = path;
    return operation;
}

void check_operation(const mqdump_operation& operation, const Communicator& comm, Address address) {
    const bool is_receive = operation.queue == mqs_pending_receives;
    const auto possible = [&](int32_t value) {
        return value >= 0 || value == MQDUMP_UNKNOWN || (value == MQDUMP_ANY && is_receive);
    };
    if (!possible(operation.peer) || !possible(operation.tag) ||
        (operation.bytes < 0 && operation.bytes != MQDUMP_UNKNOWN) ||
        (comm.role != mqdump_role_orphan && operation.peer >= comm.peers().size()))
        throw Damage{"an operation's peer, tag or size is impossible", address};
}

void View::publish(const std::optional<Damage>& damage) {
    const auto place_of = [](const mqdump_operation& operation) {
        return std::tuple(operation.communicator, operation.queue, operation.order);
    };
    // A flood is one long run that is in order, and a sort of it would take time and memory for nothing.
    constexpr size_t most_runs = 16;
    auto sorted_end = std::ranges::is_sorted_until(operations_, {}, place_of);
    for (size_t run = 1; sorted_end != operations_.end(); ++run) {
        const auto end = run < most_runs ? std::ranges::is_sorted_until(sorted_end, operations_.end(), {}, place_of)
                                         : operations_.end();
        if (run >= most_runs)
            std::ranges::stable_sort(sorted_end, end, {}, place_of);
        std::ranges::inplace_merge(operations_.begin(), std::exchange(sorted_end, end), end, {}, place_of);
    }
    for (size_t i = 0; i < operations_.size(); ++i) {
        mqdump_operation& operation = operations_[i];
        const Communicator& comm = communicators_[static_cast<size_t>(operation.communicator)];
        operation.world_peer = operation.peer < 0 ? operation.peer : comm.peers().at(operation.peer);
        operation.order = i;
    }
    if (damage)
        damage_ = describe(*damage);
    published_.clear();
    for (const Communicator& comm : communicators_)
        published_.push_back({.id = comm.id,
                              .name = comm.name.c_str(),
                              .group = published(comm.group),
                              .remote_group = published(comm.remote_group),
                              .handle = comm.handle,
                              .send_context = comm.send_context,
                              .receive_context = comm.receive_context,
                              .rank = comm.rank,
                              .parent = comm.parent.value_or(MQDUMP_NO_PARENT),
                              .role = comm.role,
                              .incomplete = !damage_.empty() ? all_queues : comm.incomplete});
    view_.communicators = published_.data();
    view_.communicator_count = published_.size();
    view_.operations = operations_.data();
    view_.operation_count = operations_.size();
    view_.job_name = job_name_.c_str();
    view_.damage = damage_.c_str();
}

}  // namespace mqdump::dll
