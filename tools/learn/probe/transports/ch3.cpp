// Finds ch3's two receive queues, the members of MPIDI_Request, and its count of completions.

#include "learn/probe/experiments.hpp"
#include "learn/probe/mpich/request_lists.hpp"
#include "transports/ch3/shapes.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

/// MPIDI_CH3I_progress_completion_count, which rises with every completed request, and not while the rank only polls.
void learn_completions(ProbeContext& probe) {
    auto counters = probe.statics.find_int([](int32_t /*value*/, Address /*place*/) { return true; });
    for (const int messages : {50, 0, 130})
        counters = counters.rising(int_at, messages, int64_t{4} * messages, [&] {
            for (int i = 0; i < messages; ++i) {
                const Word receive = mpi_handle("Irecv", nullptr, 0, type_byte, learner_rank, 1, comm_world);
                wait(mpi_handle("Isend", nullptr, 0, type_byte, learner_rank, 1, comm_world));
                wait(receive);
            }
            for (int i = 0; i < 300; ++i)
                has_arrived(neighbour_rank, 1, comm_world);
        });
    probe.set_root(ch3_completions, counters);
}

/// MPIDI_Request.state, which comes after the datatype, from a receive and two kinds of send.
void learn_state(ProbeContext& probe, const Blob& receive) {
    using ch3::State;
    constexpr int rendezvous_bytes = 3 << 20;
    const Comm& world = probe.ranks.world();
    const Blob synchronous = probe.post(probe.random_message(world, neighbour_rank), "Issend").blob;
    const Blob large = probe.post(make_message(world, neighbour_rank, 5, rendezvous_bytes, byte_type), "Isend").blob;
    probe.layout.set(
        ch3_state, find_offset({probe.layout[ch3_datatype], large.size()}, 4, [&](int64_t at) {
            const auto state = [&](const Blob& request) { return State(static_cast<uint32_t>(request.i32(at))); };
            return receive.i32(at) == 0 && state(synchronous).type == State::Type::synchronous_send &&
                   state(large).type == State::Type::send && state(large).protocol == State::Protocol::rendezvous;
        }));
}

}  // namespace

void learn_ch3(ProbeContext& probe) {
    if (!probe.learner_says(probe.is_ch3()))
        return;
    // With two, the head of recvq_unexpected is not also its tail.
    const auto arrivals = probe.send_unexpected(neighbour_rank, {{24, "Issend"}, {24, "Issend"}});
    probe.on_learner([&] {
        const Samples receives = post_receives(probe);
        learn_envelope(probe, receives, {.tag = ch3_tag, .peer = ch3_peer, .context = ch3_context, .peer_width = 2});
        probe.learn_data(receives, ch3_buffer, ch3_count, ch3_datatype);
        learn_link(probe, receives);
        probe.set_root(ch3_posted, find_head(probe, receives));
        probe.set_root(ch3_unexpected, pointers_to(probe, find_unexpected(probe, arrivals.front(), ch3_tag).address()));
        learn_completions(probe);
        learn_state(probe, receives.front().blob);
    });
}

}  // namespace mqdump::probe
