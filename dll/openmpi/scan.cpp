#include "openmpi/scan.hpp"

namespace mqdump::dll::openmpi {
namespace {

using enum Field;

// A session's communicators can be read, but no world says which process is which rank.
void require_running(const Reader& reader) {
    const int32_t state = reader.target.read_int(reader.root(ompi_state));
    if ((state == ompi::not_initialized || state == ompi::finalized) && reader.layout.has(ompi_instances) &&
        reader.target.read_int(reader.root(ompi_instances)) > 0)
        throw Refusal{mqdump_only_sessions};
    if (state < ompi::running || state >= ompi::finalized)
        throw Refusal{state < ompi::running ? mqdump_not_initialized : mqdump_finalized};
}

struct ProcessName {
    uint32_t job;
    int32_t rank;
};

/// Until a process is first addressed, a group holds its name in place of a pointer, with the lowest bit set.
bool is_packed_name(Address member) {
    return (member.value() & 1) != 0;
}

ProcessName unpacked(Address member) {
    const auto low = static_cast<uint32_t>(member.value());
    return {(low & 0xffff0000) | (low & 0xffff) >> 1, static_cast<int32_t>(member.value() >> 32)};
}

/// ompi_group_t.grp_proc_pointers.
std::vector<Address> read_entries(const Target& target, Address group) {
    const Copy header = target.read(group, ompi::group::members + 8);
    const int64_t count = header.i32(ompi::group::count);
    if (count < 1 || count > most_ranks)
        throw Damage{"a group has an impossible size", group};
    const Copy members = target.read(header.pointer(ompi::group::members), 8 * count);
    std::vector<Address> entries;
    entries.reserve(static_cast<size_t>(count));
    for (int64_t i = 0; i < count; ++i)
        entries.push_back(members.pointer(8 * i));
    return entries;
}

std::vector<ProcessName> read_members(const Target& target, Address group) {
    const std::vector<Address> members = read_entries(target, group);
    std::vector<Address> addressed;
    for (const Address member : members)
        if (!is_packed_name(member))
            addressed.push_back(member + ompi::process_name);
    const Gathered records(target, std::move(addressed), 8);

    std::vector<ProcessName> names;
    for (const Address member : members) {
        if (is_packed_name(member))
            names.push_back(unpacked(member));
        else if (const auto name = records.at(member + ompi::process_name))
            names.push_back({name->u32(0), name->i32(4)});
        else
            throw Damage::unreadable_at(member);
    }
    return names;
}

}  // namespace

Scan::Scan(const Reader& reader) : Reader(reader) {
    require_running(*this);
    const std::vector<Address> table = read_array(*this, root(ompi_communicators));
    // MPI_Finalize releases these before it says that it has finished.
    if (std::ssize(table) <= ompi::comm::null_index || !table[ompi::comm::world_index] ||
        !table[ompi::comm::self_index])
        throw Refusal{mqdump_finalized};
    job =
        read_members(target, target.read_pointer(table[ompi::comm::self_index] + layout[ompi_comm_group])).front().job;
    add(records.emplace_back(target.read(table[ompi::comm::world_index], layout[ompi_comm_size])));

    for (int32_t number = ompi::comm::self_index; number < std::ssize(table); ++number)
        if (const Address address = table[static_cast<size_t>(number)];
            address.value() > ompi::comm::reserved && number != ompi::comm::null_index)
            attempt([&] {
                Copy record = target.read(address, layout[ompi_comm_size]);
                // Up to 4.1, a new communicator itself holds the places that it may get.
                if (record.i32(layout[ompi_comm_index]) != number)
                    return;
                add(record);
                records.push_back(std::move(record));
            });

    for (const Communicator& comm : communicators)
        if (const auto local =
                by_address_.find(records[static_cast<size_t>(comm.index)].pointer(layout[ompi_comm_local_comm]));
            comm.remote_group && local != by_address_.end()) {
            Communicator& internal = communicators[static_cast<size_t>(local->second->index)];
            internal.role = mqdump_role_internal;
            internal.parent = comm.index;
        }
}

void Scan::add(const Record& comm) {
    const int64_t base = layout[ompi_comm_index];
    const int32_t number = comm.i32(base);
    const uint32_t flags = comm.u32(base + ompi::comm::flags);
    Communicator read{.index = static_cast<int32_t>(communicators.size()),
                      .address = comm.address(),
                      .handle = comm.address().value(),
                      .send_context = number,
                      .receive_context = number,
                      .rank = comm.i32(base + ompi::comm::rank),
                      .group = group_at(comm.pointer(layout[ompi_comm_group])),
                      .role = mqdump_role_user};
    if (read.rank < 0 || read.rank >= read.group->size())
        throw Damage{"a communicator does not hold its own rank", comm.address()};
    if ((flags & ompi::comm::is_inter) != 0)
        read.remote_group = group_at(comm.pointer(layout[ompi_comm_remote_group]));
    // Open MPI gives every communicator a name of its own making, which MPI_Comm_get_name does not tell.
    if ((flags & ompi::comm::has_name) != 0)
        read.name = layout.has(ompi_comm_name)
                        ? comm.text(layout[ompi_comm_name], ompi::name_capacity)
                        : target.read_text(comm.pointer(layout[ompi_comm_name_pointer]), ompi::name_capacity);
    // One that comes from a session has another number in each member, and an id whose first half is not 0.
    const auto extended = layout.find(ompi_comm_extended_id);
    read.id = extended && comm.u64(*extended) != 0
                  ? Digest().add(comm.part(*extended, 16).bytes()).add(read.id_from(0)).value() << 1
                  : read.id_from(static_cast<uint64_t>(number) << 4);
    by_number_[number] = by_address_[comm.address()] = &communicators.emplace_back(std::move(read));
}

std::shared_ptr<const Group> Scan::group_at(Address address) {
    if (const auto known = groups_.find(address); known != groups_.end())
        return known->second;
    Group group;
    for (const ProcessName& name : read_members(target, address)) {
        if (name.rank < 0 || name.rank >= most_ranks)
            throw Damage{"a group has an impossible member", address};
        group.append(name.job == job ? name.rank : MQDUMP_UNKNOWN);
    }
    return groups_[address] = std::make_shared<const Group>(std::move(group));
}

std::vector<Address> Scan::processes_of(const Communicator& comm) const {
    std::vector<Address> entries =
        read_entries(target, records[static_cast<size_t>(comm.index)].pointer(layout[ompi_comm_remote_group]));
    std::ranges::replace_if(entries, is_packed_name, Address());
    return entries;
}

const Communicator* Scan::find_communicator(Address address) const {
    const auto found = by_address_.find(address);
    return found == by_address_.end() ? nullptr : found->second;
}

const Communicator& Scan::communicator_at(Address address) const {
    if (const Communicator* comm = find_communicator(address))
        return *comm;
    throw Damage{"a request names a communicator that does not exist", address};
}

const Communicator* Scan::communicator_numbered(int32_t number) const {
    const auto found = by_number_.find(number);
    return found == by_number_.end() ? nullptr : found->second;
}

void Scan::keep(mqdump_operation operation) {
    // From -7 down. Between those and the wildcard lies only our own mark for a tag that is unknown.
    constexpr const char* steps[] = {
        "Allgather", "Allgatherv", "Allreduce", "Alltoall", "Alltoallv", "Alltoallw",      "Barrier",
        "Bcast",     "Exscan",     "Gather",    "Gatherv",  "Reduce",    "Reduce_scatter", "Reduce_scatter_block",
        "Scan",      "Scatter",    "Scatterv"};
    constexpr int32_t first_step = 10;
    const Communicator& comm = communicators[static_cast<size_t>(operation.communicator)];
    if (operation.tag < MQDUMP_UNKNOWN) {
        operation.tag = -operation.tag;
        operation.flags |= mqdump_flag_collective;
        if (const auto step = static_cast<size_t>(operation.tag - first_step); step < std::size(steps))
            operation.step = steps[step];
    }
    if (comm.role == mqdump_role_internal)
        operation.flags |= mqdump_flag_collective;
    check_operation(operation, comm, Address(operation.request));
    // A collective keeps the requests of its finished steps until it is done.
    if ((operation.flags & mqdump_flag_collective) == 0 || operation.state <= mqdump_state_matched)
        operations.push_back(operation);
}

}  // namespace mqdump::dll::openmpi
