#include "mpich/queues.hpp"

#include <algorithm>

#include "mpich/collective_tags.hpp"
#include "mpich/visibility.hpp"

namespace mqdump::dll {
namespace {

void run_steps(Scan& scan, std::span<const Step> transports) {
    const auto run = [&](void (*step)(Scan&)) { scan.attempt([&] { step(scan); }); };
    const auto run_stage = [&](Stage stage) {
        for (const Step& step : transports)
            if (step.stage == stage)
                run(step.run);
    };
    for (const Stage stage : {Stage::sorting, Stage::self, Stage::network})
        run_stage(stage);
    // The host's transport would take a handshake for a receive that is on no list.
    run(read_handshakes);
    run_stage(Stage::host);
    run(read_other_messages);
    run_stage(Stage::completing);
    for (const auto step : {read_persistent, read_partitioned, read_nonblocking_collectives, mark_incomplete_queues})
        run(step);
}

std::string job_name(const Scan& scan) {
    constexpr int64_t no_member = -1;  // as layout files store it
    Address name = scan.target.read_pointer(scan.root(Field::job_name));
    if (const int64_t member = scan.layout[Field::job_name_member]; member != no_member)
        name = scan.target.read_pointer(name + member);
    return scan.target.read_text(name, 256);
}

int32_t thread_level(const Scan& scan) {
    const auto& levels = scan.abi.thread_levels;
    const auto* found = std::ranges::find(levels, scan.target.read_int(scan.root(Field::thread_level)));
    return found == levels.end() ? MQDUMP_UNKNOWN : static_cast<int32_t>(found - levels.begin());
}

/// The two sides of an intercommunicator receive on different contexts. That of the side with the lowest rank is taken.
uint64_t shared_id(const Communicator& comm) {
    const auto lowest = [](const Group& group) { return group.lowest().value_or(most_ranks); };
    const bool is_theirs = comm.remote_group && lowest(*comm.remote_group) < lowest(*comm.group);
    return comm.id_from(static_cast<uint64_t>(is_theirs ? comm.send_context : comm.receive_context));
}

}  // namespace

bool describes_objects(const Layout& layout) {
    using enum Field;
    return layout.has(pool_kind, pool_direct, comm_builtins, comm_pool, comm_context, comm_receive_context, comm_rank,
                      comm_size, comm_remote_size, comm_kind, comm_name, datatype_pool, datatype_size, datatype_name,
                      request_pools, request_block_slots, request_count, request_comm, request_status, probed_kind) &&
           (layout.has(comm_connections, connections_table) || layout.has(comm_local_map) || layout.has(group_map));
}

Queues::Queues(const Reader& reader, std::span<const Step> transports) {
    Scan scan(reader);
    run_steps(scan, transports);
    scan.attempt([&] { windows_.read(scan, scan.communicators); });

    const Arrivals arrivals = arrivals_on_paths_in_use(scan);
    view_.shows_arrivals = arrivals.are_shown;
    view_.uses_tcp = arrivals.use_tcp;
    view_.has_unlisted_requests = std::ranges::any_of(
        scan.requests.all(), [](const Request& request) { return !request.complete && request.operation == nullptr; });
    view_.thread_level = MQDUMP_UNKNOWN;
    if (scan.layout.has(Field::thread_level))
        Scan::if_readable([&] { view_.thread_level = thread_level(scan); });
    if (scan.layout.has(Field::job_name, Field::job_name_member))
        Scan::if_readable([&] { job_name_ = job_name(scan); });

    take_operations(scan);
    communicators_ = std::move(scan.communicators.all());
    for (Communicator& comm : communicators_)
        comm.id = shared_id(comm);
    datatypes_ = std::move(scan.datatypes);
    take_facts(scan);
    publish(scan.damage());
}

void Queues::take_operations(Scan& scan) {
    const auto is_whole_collective = [](const mqdump_operation& operation) {
        return (operation.flags & mqdump_flag_whole_collective) != 0 && operation.state == mqdump_state_pending;
    };
    const bool in_nonblocking_collective = std::ranges::any_of(scan.operations, is_whole_collective);

    operations_.reserve(scan.operations.size());
    for (; !scan.operations.empty(); scan.operations.pop_front()) {
        KeptOperation& operation = scan.operations.front();
        if (operation.is_hidden)
            continue;
        const Communicator& comm = scan.communicators.all()[static_cast<size_t>(operation.communicator)];
        if (comm.role == mqdump_role_internal)
            operation.flags |= mqdump_flag_collective;
        const bool tag_is_the_programs = operation.tag == 0 || operation.tag == MQDUMP_ANY ||
                                         (operation.tag > last_blocking_collective_tag && !in_nonblocking_collective);
        if (tag_is_the_programs || (operation.flags & mqdump_flag_collective) != 0)
            operation.flags &= ~mqdump_flag_maybe_collective;
        if ((operation.flags & mqdump_flag_collective) != 0)
            operation.step = collective_step(operation.tag);
        operations_.push_back(operation);
    }
}

void Queues::take_facts(const Scan& scan) {
    view_.windows = windows_.all().data();
    view_.window_count = windows_.all().size();
    view_.groups = windows_.groups().data();
    view_.group_count = windows_.groups().size();
    view_.movement = Digest(scan.movement).add(scan.communicators.digest()).value();
    view_.world_rank = scan.communicators.world_rank();
    view_.world_size = scan.communicators.world_size();
    view_.shared_memory = scan.layout.find(Field::has_shared_memory) == 1;
    view_.inbox = scan.inbox;
    for (uint8_t which = 0; which < MQDUMP_PATH_COUNT; ++which) {
        const MessagePath& path = *scan.path(which);
        view_.transports[which] = path.transport.name != nullptr ? path.transport : scan.network.transport;
        view_.claims[which] = path.claims;
    }
}

}  // namespace mqdump::dll
