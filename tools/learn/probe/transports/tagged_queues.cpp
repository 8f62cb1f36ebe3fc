#include "learn/probe/transports/tagged_queues.hpp"

#include <bit>
#include <set>

#include "learn/probe/experiments.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

Candidates<Address> find_endpoints(const Statics& statics) {
    return statics.find_pointer([](Address value, Address /*place*/) {
        constexpr int64_t tagged_functions = 56;
        return is_a(FidClass::endpoint, value) && is_readable(read_pointer(value + tagged_functions));
    });
}

/// The entry that has a pointer into this request at `context`.
const Blob* entry_for(const Sample& receive, const std::vector<Blob>& entries, int64_t context) {
    const auto points_to_it = [&](const Blob& entry) { return receive.blob.contains(entry.pointer(context)); };
    const auto found = std::ranges::find_if(entries, points_to_it);
    return found != entries.end() && std::none_of(found + 1, entries.end(), points_to_it) ? &*found : nullptr;
}

}  // namespace

bool is_a(FidClass expected, Address object) {
    const Blob fid(object, 24);
    return fid.u64(0) == static_cast<uint64_t>(expected) && is_readable(fid.pointer(16));
}

Entries entries_from(Address first, Address end) {
    constexpr size_t most = 64;
    Entries entries;
    for (Address next = first;
         next && next != end && entries.size() < most && is_readable(next) && (entries.empty() || next != first);)
        next = entries.emplace_back(next, largest_entry).pointer(0);
    return entries;
}

Entries entries_by_source(Address chunk) {
    const Blob queues(chunk, ofi::queue_size * 4 * rank_count);
    Entries entries;
    for (int64_t at = 0; at < queues.size(); at += ofi::queue_size)
        entries.append_range(entries_from(queues.pointer(at)));
    return entries;
}

// MPIDI_OFI_global.ctx has an element for each VCI. Without scalable endpoints, its tx and rx are copies of its ep.
TaggedQueues::TaggedQueues(ProbeContext& probe) : probe_(probe), layout_(probe.layout) {
    const Candidates<Address> endpoints = find_endpoints(probe.statics);
    probe.set_root(tcp_endpoints, endpoints.first_of_copies());
    const auto further = endpoints.where([&](Address place) { return read_pointer(place) != endpoint(); });
    probe.set_stride(tcp_endpoint_stride, tcp_endpoints, further.first_of_copies(), 1);
    layout_.set(tcp_endpoint_code, ofi::signature_of(endpoint(), read_blob));
    receives_ = on_vci(probe.post_to_remote_ranks("Irecv"), 0);
}

Offsets TaggedQueues::find_context(const Entries& entries) const {
    return find_offset({0, entries.size() < receives_.size() ? 0 : largest_entry}, 8, [&](int64_t at) {
        return std::ranges::all_of(receives_, [&](const Sample& s) { return entry_for(s, entries, at) != nullptr; });
    });
}

void TaggedQueues::learn_entries(const std::function<Entries()>& posted, Shape shape) {
    const Entries entries = posted();
    // A copy runs on into the entries that follow it in their pool.
    layout_.set(tcp_context, find_context(entries).first_of_copies());
    const int64_t context = layout_[tcp_context];
    layout_.set(tcp_handle, common_offset(receives_, 8, [&](const Sample& s, int64_t at) {
                    return entry_for(s, entries, context)->pointer(context) == s.blob.address() + at;
                }));
    Samples inside = receives_;
    for (Sample& receive : inside)
        receive.blob = *entry_for(receive, entries, context);
    learn_tag(inside, shape);
    if (!layout_.has(tcp_source_shift))
        learn_addresses(inside, shape);
    learn_acknowledgements(posted);
}

uint64_t TaggedQueues::envelope(const Message& message, int64_t context_shift, Offset source_shift) const {
    return probe_.context_of(*message.comm) << context_shift |
           (source_shift ? static_cast<uint64_t>(message.peer) << *source_shift : 0) |
           static_cast<uint64_t>(message.tag);
}

uint64_t TaggedQueues::tag_of(int sender, int tag) const {
    return envelope(make_message(probe_.ranks.world(), sender, tag, 0, byte_type), layout_[tcp_context_shift],
                    layout_.find(tcp_source_shift));
}

Address TaggedQueues::claim(int sender, int tag) const {
    Word message = 0;
    Status status{};
    mpi("Mprobe", sender, tag, comm_world, &message, &status);
    return probe_.requests.read(message).pointer(layout_[tcp_handle]);
}

/// Where an entry has its tag, and how MPICH packs the source, the context and the mode into that.
void TaggedQueues::learn_tag(const Samples& entries, Shape shape) {
    const auto find_tag = [&](int64_t context_shift, Offset source_shift) {
        return find_field(entries, 8,
                          [&](const Sample& s) { return envelope(s.message, context_shift, source_shift); });
    };
    const auto find_context_shift = [&](Offset source_shift) {
        return find_offset({source_shift.value_or(15) + 1, 48}, 1,
                           [&](int64_t shift) { return !find_tag(shift, source_shift).empty(); });
    };
    if (find_context_shift(std::nullopt).empty())
        layout_.set(tcp_source_shift,
                    find_offset({16, 32}, 1, [&](int64_t shift) { return !find_context_shift(shift).empty(); }));
    layout_.set(tcp_context_shift, find_context_shift(layout_.find(tcp_source_shift)));
    layout_.set(tcp_tag, find_tag(layout_[tcp_context_shift], layout_.find(tcp_source_shift)));
    // A receive ignores just the bits that tell how the message was sent.
    layout_.set(tcp_mode_shift, std::countr_zero(entries.back().blob.u64(layout_[tcp_tag] + shape.ignored_bits)));
}

/// MPIDI_global.avt_mgr.av_tables, whose first MPIDI_av_table_t has each world rank's fi_addr_t. These are small
/// numbers, in an order of MPICH's choosing. The entries follow the table's size, which may follow an object
/// header.
void TaggedQueues::learn_addresses(const Samples& entries, Shape shape) {
    constexpr int64_t largest_stride = 1 << 16;
    const auto first_entry = [](Address table) {
        const Blob header(table, 12);
        const Offset size =
            find_offset({0, header.size()}, 4, [&](int64_t at) { return header.i32(at) == rank_count; });
        return size ? Offset(*size / 8 * 8 + 8) : std::nullopt;
    };
    const auto find_stride = [&](Address table) {
        const Offset first = first_entry(table);
        if (!first)
            return Offsets();
        const Blob all(table + *first, rank_count * largest_stride);
        return find_offset({16, largest_stride}, 8, [&](int64_t stride) {
            const auto address = [&](int64_t world_rank) { return all.u64(world_rank * stride); };
            const auto is_source = [&](const Sample& s) {
                return address(s.message.world_peer()) == s.blob.u64(layout_[tcp_tag] + shape.source);
            };
            if (!std::ranges::all_of(entries, is_source))
                return false;
            const std::set distinct = {address(0), address(1), address(2), address(3)};
            return distinct.size() == rank_count && *distinct.rbegin() < ofi::chunk_slots;
        });
    };
    const std::optional<Address> root = probe_.statics.find_pointer(
        [&](Address tables, Address /*place*/) { return !find_stride(read_pointer(tables)).empty(); });
    if (!root)
        return;
    const Address table = read_pointer(read_pointer(*root));
    probe_.set_root(tcp_address_tables, root);
    layout_.set(tcp_address_first, first_entry(table));
    layout_.set(tcp_address_stride, find_stride(table));
}

/// A synchronous send posts a receive for its acknowledgement, with one more bit in the tag, above the context.
/// That receive's context is in an MPIDI_OFI_ssendack_request_t, whose signal_req points to the send.
void TaggedQueues::learn_acknowledgements(const std::function<Entries()>& posted) {
    const int64_t shift = layout_[tcp_context_shift];
    std::vector<Holder> acknowledgements;
    std::set<int64_t> bits;
    for (int i = 0; i < 3; ++i) {
        const Sample send = probe_.post(probe_.random_message(probe_.ranks.world(), remote_ranks[0]), "Issend");
        for (const Blob& entry : posted())
            if (const uint64_t extra =
                    entry.u64(layout_[tcp_tag]) ^ envelope(send.message, shift, layout_.find(tcp_source_shift));
                std::has_single_bit(extra) && extra >> shift >> 16 != 0) {
                bits.insert(std::countr_zero(extra));
                acknowledgements.push_back({Blob(entry.pointer(layout_[tcp_context]), 256), send.blob.address()});
            }
    }
    layout_.set(tcp_space_shift, Offsets({bits.begin(), bits.end()}));
    // The heap beyond it holds what earlier sends with the same request have left.
    layout_.set(tcp_acknowledged, find_pointer(acknowledgements).first_of_copies());
}

void learn_libfabric_queues(ProbeContext& probe) {
    if (!probe.learner_says(probe.layout.has(ofi_context) && !find_endpoints(probe.statics).empty()))
        return;
    const Arrival arrival = probe.send_unexpected(remote_ranks[0], {{small_message, "Isend"}}).front();
    probe.on_learner([&] {
        TaggedQueues queues(probe);
        const Layout without_provider = probe.layout;
        for (const auto experiment : {learn_tcp_provider, learn_shared_receive_queue, learn_rxm_provider})
            try {
                return experiment(probe, queues, arrival);
            } catch (const MissingField&) {
                // What was found in another provider's structures is of no use.
                probe.layout = without_provider;
            }
        probe.layout.drop_part("tcp");
    });
}

}  // namespace mqdump::probe
