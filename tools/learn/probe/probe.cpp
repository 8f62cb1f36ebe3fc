#include "learn/probe/probe.hpp"

namespace mqdump::probe {

Probe::Probe(ProbeRanks& all_ranks)
    : ranks(all_ranks), anchor(address_of(dlsym(mpi_library, anchor_function))), segments(segments_of(anchor)),
      statics(segments.variables) {}

void Probe::on_learner(const std::function<void()>& step) const {
    try {
        if (ranks.is_learner())
            step();
    } catch (const MissingField&) {
    }
}

bool Probe::learner_says(bool answer) {
    return ranks.broadcast(learner_rank, {answer ? 1U : 0U}).front() != 0;
}

void Probe::set_root(Field field, std::optional<Address> address) {
    layout.set(field, address ? Offset(*address - anchor) : std::nullopt);
}

Message Probe::random_message(const Comm& comm, WorldPeer peer) {
    const auto draw = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random_); };
    const auto& types = ranks.contiguous_types();
    const int tag = draw(1000, std::min(ranks.largest_tag() - 1, 1 << 20));
    const int count = draw(11, 40);
    return make_message(comm, peer, tag, count,
                        types[static_cast<size_t>(draw(0, static_cast<int>(types.size()) - 1))]);
}

Sample Probe::post(const Message& message, const char* function) const {
    return sample(message, message.post(function));
}

Samples Probe::refreshed(Samples samples) {
    for (Sample& each : samples)
        each.blob = Blob(each.blob.address(), each.blob.size());
    return samples;
}

Samples Probe::post_everywhere(int world_rank, const char* function) {
    Samples samples;
    for (const Comm& comm : ranks.comms())
        if (comm.peer_of(world_rank))
            samples.push_back(post(random_message(comm, world_rank), function));
    return refreshed(std::move(samples));
}

Samples Probe::post_to_remote_ranks(const char* function) {
    Samples samples;
    for (const int remote : remote_ranks)
        samples = joined(std::move(samples), post_everywhere(remote, function));
    return samples;
}

std::vector<Arrival> Probe::send_unexpected(int sender, const std::vector<Send>& sends) {
    std::vector<Arrival> arrivals;
    ProbeRanks::Words sender_requests{};
    ranks.polling_barrier();
    for (size_t i = 0; i < sends.size(); ++i) {
        arrivals.push_back({next_unexpected_tag_++, Address()});
        if (ranks.rank() != sender)
            continue;
        const Message message = make_message(ranks.world(), learner_rank, arrivals[i].tag, sends[i].bytes, byte_type);
        if (const Word request = message.post(sends[i].function); !is_complete(request))
            sender_requests.at(i) = sample(message, request).blob.address().value();
    }
    sender_requests = ranks.broadcast(sender, sender_requests);
    for (size_t i = 0; i < arrivals.size(); ++i) {
        arrivals[i].sender_request = Address(sender_requests.at(i));
        while (ranks.is_learner() && !has_arrived(sender, arrivals[i].tag, comm_world))
            nap();
    }
    ranks.polling_barrier();
    return arrivals;
}

void Probe::transfer(int sender, int receiver, int messages) {
    constexpr int tag = 700;
    ranks.polling_barrier();
    for (int i = 0; i < messages && (ranks.rank() == sender || ranks.rank() == receiver); ++i)
        wait(ranks.rank() == sender ? mpi_handle("Isend", nullptr, 0, type_byte, receiver, tag, comm_world)
                                    : mpi_handle("Irecv", nullptr, 0, type_byte, sender, tag, comm_world));
    ranks.polling_barrier();
}

Samples joined(Samples first, const Samples& second) {
    first.append_range(second);
    return first;
}

void cancel_all(const Samples& samples) {
    for (const Sample& sample : samples)
        cancel(sample.request);
}

void free_all(Samples samples) {
    for (Sample& sample : samples)
        mpi("Request_free", &sample.request);
}

}  // namespace mqdump::probe
