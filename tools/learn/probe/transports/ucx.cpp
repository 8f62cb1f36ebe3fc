// Finds UCX's workers, requests and unexpected messages. UCX does the matching, so its records hold the envelopes, and
// MPICH's request holds little more than a handle.

#include "learn/probe/ucx.hpp"
#include "learn/probe/experiments.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

constexpr int small_message = 24;

class UcxExperiment {
public:
    explicit UcxExperiment(ProbeContext& probe) : probe_(probe), layout_(probe.layout) {}

    /// MPIDI_UCX_global.ctx[].worker, ucp_worker.tm, and ucp_request_t.recv.queue.
    void learn_workers() {
        // With a wildcard tag, receives share one queue in every release.
        Samples wildcards;
        for (int round = 0; round < 2; ++round)
            for (const Comm& comm : std::span(probe_.ranks.comms()).first(3)) {
                Message message = probe_.random_message(comm, remote_ranks[0]);
                message.tag = mpi_any_tag;
                wildcards.push_back(probe_.post(message, "Irecv"));
            }
        if (learn_handle(wildcards)) {
            const Samples queue = inside_ucx(on_vci(wildcards, 0));
            set(ucx_receive_link, find_ucx_link(queue));
            probe_.set_root(ucx_workers, find_worker(queue));
            if (layout_.has(ucx_workers))
                layout_.set(ucx_matching, find_queue(worker(), queue));
            if (const auto vci = further_vci(wildcards))
                probe_.set_stride(ucx_worker_stride, ucx_workers, find_worker(inside_ucx(on_vci(wildcards, *vci))),
                                  *vci);
            layout_.set(ucx_largest_tag, probe_.ranks.largest_tag());
        }
        cancel_all(wildcards);
    }

    /// The tag, length and buffer in ucp_request_t.recv, and how MPICH packs the source into the tag.
    void learn_receives() {
        const Samples contiguous = probe_.post_to_remote_ranks("Irecv");
        Samples strided;
        for (const Comm& comm : std::span(probe_.ranks.comms()).first(3)) {
            const Message like = probe_.random_message(comm, remote_ranks[1]);
            strided.push_back(probe_.post(
                make_message(comm, remote_ranks[1], like.tag, like.count, probe_.ranks.strided_type()), "Irecv"));
        }
        const Samples plain = inside_ucx(contiguous);
        const auto find_tag = [&](int64_t shift) {
            return find_field(plain, 8, [&](const Sample& s) {
                return envelope(probe_.context_of(*s.message.comm), peer_of(s), tag_of(s), shift);
            });
        };
        const Offset shift = find_offset({16, 33}, 1, [&](int64_t each) { return !find_tag(each).empty(); });
        layout_.set(ucx_source_shift, shift);
        if (shift)
            set(ucx_receive_tag, find_tag(*shift));
        set(ucx_receive_bytes, find_field(plain, 8, bytes_of));
        learn_receive_buffer(contiguous, strided);
        cancel_all(contiguous);
        cancel_all(strided);
    }

    /// Where the message's header starts in a ucp_recv_desc_t.
    void learn_header(const Arrival& arrival) {
        layout_.set(ucx_header, find_ucx_header(worker() + layout_[ucx_matching],
                                                envelope(0, remote_ranks[0], arrival.tag, layout_[ucx_source_shift])));
    }

    /// The tag, length and buffer in ucp_request_t.send.
    void learn_sends() {
        Samples sends = probe_.post_to_remote_ranks("Issend");
        for (const int remote : remote_ranks) {
            const Message like = probe_.random_message(probe_.ranks.world(), remote);
            const Message large = make_message(*like.comm, remote, like.tag, like.count << 16, like.type);
            if (const Word request = large.post("Isend"); !is_complete(request))
                sends.push_back(probe_.sample(large, request));
        }
        sends = inside_ucx(sends);
        set(ucx_send_tag, find_field(sends, 8, [&](const Sample& s) {
                const Comm& comm = *s.message.comm;
                return envelope(probe_.context_of(comm, comm_context), comm.rank, tag_of(s), layout_[ucx_source_shift]);
            }));
        learn_endpoints(sends);
        learn_ucx_send_data(layout_, sends);
    }

    Address worker() const { return read_pointer(probe_.root(ucx_workers)); }

private:
    /// MPIDI_UCX_request_t.ucp_request. It points just past a ucp_request_t, whose user_data points back at MPICH's.
    bool learn_handle(const Samples& receives) {
        constexpr int64_t largest_request = 512;
        constexpr int64_t smallest_request = 64;
        const auto find_user_data = [&](int64_t handle) {
            std::vector<Holder> before;
            for (const Sample& s : receives) {
                // Links to other requests of MPICH's, and pointers into this one, lead near such a pointer too.
                const Address end = s.blob.pointer(handle);
                if (s.blob.contains(end) || Handle(static_cast<uint32_t>(read_int(end))).is(Handle::request))
                    return Offsets();
                before.push_back({Blob(end - largest_request, largest_request), s.blob.address()});
            }
            return find_pointer(before, {0, largest_request - smallest_request});
        };
        const Offset handle =
            find_offset({0, probe_.requests.stride()}, 8, [&](int64_t at) { return !find_user_data(at).empty(); });
        const Offset user_data = handle ? find_user_data(*handle).only() : std::nullopt;
        if (!user_data)
            return false;
        layout_.set(ucx_handle, handle);
        layout_.set(ucx_start, *user_data - largest_request - ucp::request::user_data);
        return true;
    }

    /// The same samples, with UCX's requests in place of MPICH's.
    Samples inside_ucx(Samples samples) const {
        for (Sample& sample : samples)
            sample.blob = Blob(sample.blob.pointer(layout_[ucx_handle]) + layout_[ucx_start], -layout_[ucx_start]);
        return samples;
    }

    void set(Field field, Offset offset) { set_in_ucx_request(layout_, field, offset); }

    static uint64_t envelope(uint64_t context, int source, int tag, int64_t source_shift) {
        return context << ucp::context_shift | static_cast<uint64_t>(source) << source_shift |
               static_cast<uint64_t>(tag);
    }

    /// Where a worker has the head and the tail of the queue of these receives.
    Offsets find_queue(Address candidate, const Samples& queue) const {
        const int64_t link = layout_[ucx_receive_link] - layout_[ucx_start];
        return find_ucx_queue(candidate, queue.front().blob.address() + link, queue.back().blob.address() + link);
    }

    /// The variable that points to the worker of these receives, as their recv.worker does.
    Candidates<Address> find_worker(const Samples& queue) const {
        return probe_.statics.find_pointer([&](Address candidate, Address /*place*/) {
            return !find_pointer(queue.front().blob, candidate).empty() && !find_queue(candidate, queue).empty();
        });
    }

    /// From 4.2, MPICH gives UCX a staging buffer for a non-contiguous receive. Its own request then says so, after the
    /// handle, and keeps the program's buffer.
    void learn_receive_buffer(const Samples& contiguous, const Samples& strided) {
        const Offset buffer = find_field(inside_ucx(contiguous), 8, buffer_of);
        if (find_field(inside_ucx(strided), 8, buffer_of).only() == buffer)
            return set(ucx_receive_buffer, buffer);
        const auto is_strided = [&](const Sample& s) { return s.message.type.size != s.message.type.extent; };
        if (const Offset form = find_field(joined(contiguous, strided), 4, is_strided, {.from = layout_[ucx_handle]})) {
            set(ucx_receive_buffer, buffer);
            layout_.set(ucx_receive_form, form);
            layout_.set(ucx_staged_buffer, find_field(strided, 8, buffer_of));
        }
    }

    /// MPIDI_global.avt_mgr.av_tables. Its first MPIDI_av_table_t has an entry for each world rank, in which
    /// MPIDI_UCX_addr_t.dest has an endpoint for each pair of VCIs.
    void learn_endpoints(const Samples& sends) {
        static_assert(remote_ranks[0] == 0 && remote_ranks[1] == 2);
        constexpr int64_t largest_header = 64;
        constexpr int64_t largest_entry = 1 << 16;
        set(ucx_send_endpoint, ucp::request::endpoint);
        const auto endpoint_to = [&](int world_rank, int vci) {
            for (const Sample& s : on_vci(sends, vci))
                if (s.message.world_peer() == world_rank)
                    return s.blob.pointer(ucp::request::endpoint);
            throw MissingField{ucx_send_endpoint};
        };
        const Address to_first = endpoint_to(0, 0);
        const auto find_first = [&](Address tables) {
            return find_pointer(Blob(read_pointer(tables), largest_header), to_first);
        };
        const std::optional<Address> root =
            probe_.statics.find_pointer([&](Address tables, Address /*place*/) { return !find_first(tables).empty(); });
        if (!root)
            return;
        probe_.set_root(ucx_address_tables, root);
        layout_.set(ucx_address_first, find_first(read_pointer(*root)));

        // The copy runs on into the heap, where requests point to the same endpoints. Only in the table do endpoints to
        // ranks 1 and 3 lie on both sides, and like every ucp_ep_t they start with their worker.
        const Blob entries(read_pointer(read_pointer(*root)) + layout_[ucx_address_first], rank_count * largest_entry);
        const Address to_third = endpoint_to(2, 0);
        const auto has_all_endpoints = [&](int64_t stride) {
            return all_below(rank_count,
                             [&](int64_t rank) { return read_pointer(entries.pointer(rank * stride)) == worker(); });
        };
        layout_.set(ucx_address_stride, find_offset({8, largest_entry}, 8, [&](int64_t stride) {
                                            return entries.pointer(2 * stride) == to_third;
                                        }).if_several(has_all_endpoints));
        if (const auto vci = further_vci(sends); vci && layout_.has(ucx_address_stride))
            if (const Offset further =
                    find_pointer(Blob(entries.address(), layout_[ucx_address_stride]), endpoint_to(0, *vci)))
                layout_.set(ucx_address_vci_stride, *further / *vci);
    }

    ProbeContext& probe_;
    Layout& layout_;
};

}  // namespace

void learn_ucx(ProbeContext& probe) {
    UcxExperiment ucx(probe);
    if (!probe.is_ch3())
        probe.on_learner([&] { ucx.learn_workers(); });
    if (!probe.learner_says(probe.layout.has(ucx_workers, ucx_matching)))
        return;
    probe.on_learner([&] { ucx.learn_receives(); });
    const Arrival arrival = probe.send_unexpected(remote_ranks[0], {{small_message, "Isend"}}).front();
    probe.on_learner([&] { ucx.learn_header(arrival); });
    probe.on_learner([&] { ucx.learn_sends(); });
    learn_ucx_counters(probe, [&] { return ucx.worker(); });
}

}  // namespace mqdump::probe
