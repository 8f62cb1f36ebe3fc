#include "learn/probe/mpich/context.hpp"

namespace mqdump::probe {
namespace {

/// A pool is recognised by its first heap block, so the requests must first outgrow their static slots.
Pool find_request_pool(const Statics& statics) {
    std::array<Word, 12> requests{};
    for (Word& request : requests)
        request = mpi_handle("Recv_init", nullptr, 0, type_byte, 0, 0, comm_world);
    for (Word& request : requests)
        mpi("Request_free", &request);
    return Pool::find(statics, Handle::request);
}

/// MPIR_Comm_builtin is an array that starts with MPI_COMM_WORLD and MPI_COMM_SELF.
Address find_builtin_comms(const Statics& statics, int64_t comm_size) {
    const std::optional<Address> world = statics.find_int([&](uint32_t value, Address place) {
        return value == inner_handle(comm_world) && Blob(place + comm_size, 4).at(0, 4) == inner_handle(comm_self);
    });
    if (!world)
        throw std::runtime_error("MPI_COMM_WORLD is not where MPICH keeps it");
    return *world;
}

}  // namespace

ProbeContext::ProbeContext(ProbeRanks& all_ranks)
    : Probe(all_ranks), comms(Pool::find(statics, Handle::communicator)),
      datatypes(Pool::find(statics, Handle::datatype)), requests(find_request_pool(statics)),
      builtin_comms(find_builtin_comms(statics, comms.stride())) {}

void ProbeContext::set_stride(Field stride, Field first, std::optional<Address> copy, int vci) {
    if (copy && vci > 0 && layout.has(first))
        layout.set(stride, (*copy - root(first)) / vci);
}

Blob ProbeContext::read_comm(const Comm& comm) const {
    const Handle handle(static_cast<uint32_t>(inner_handle(comm.handle)));
    if (handle.storage() != Handle::builtin)
        return comms.read(comm.handle);
    return {builtin_comms + handle.direct_index() * comms.stride(), comms.stride()};
}

uint64_t ProbeContext::context_of(const Comm& comm, Field which) const {
    return read_comm(comm).at(layout[which], context_width());
}

Sample ProbeContext::sample(const Message& message, Word request) const {
    const Pool::Slot slot = requests.locate(request);
    return {message, request, slot.vci, Blob(slot.address, requests.stride())};
}

Candidates<Address> ProbeContext::other_new_request(const std::function<Word()>& action) const {
    auto known = requests.live();
    known.push_back(requests.locate(action()));
    std::vector<Address> others;
    for (const Pool::Slot& slot : requests.live())
        if (std::ranges::none_of(known, [&](const Pool::Slot& old) { return old.address == slot.address; }))
            others.push_back(slot.address);
    return Candidates(std::move(others));
}

Offsets ProbeContext::find_context(const Samples& samples, int64_t width) const {
    return find_field(samples, width, [&](const Sample& s) { return context_of(*s.message.comm); });
}

void ProbeContext::learn_data(const Samples& samples, Field buffer, Field count, Field datatype) {
    layout.set(buffer, find_field(samples, 8, buffer_of));
    layout.set(count, find_field(samples, 4, count_of));
    layout.set(datatype, find_field(samples, 4, datatype_of));
}

Samples on_vci(Samples samples, int vci) {
    std::erase_if(samples, [&](const Sample& sample) { return sample.vci != vci; });
    return samples;
}

std::optional<int> further_vci(const Samples& samples) {
    const auto found = std::ranges::find_if(samples, [](const Sample& sample) { return sample.vci > 0; });
    return found == samples.end() ? std::nullopt : std::optional(found->vci);
}

}  // namespace mqdump::probe
