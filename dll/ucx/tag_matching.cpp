#include "ucx/tag_matching.hpp"

#include <utility>

namespace mqdump::dll::ucx {
namespace {

// ucp_recv_desc_t.flags.
namespace descriptor_flag {
constexpr uint64_t eager = 1 << 1;
constexpr uint64_t in_one_piece = 1 << 2;
constexpr uint64_t synchronous = 1 << 3;
constexpr uint64_t rendezvous = 1 << 6;
}  // namespace descriptor_flag

// Where the wire protocol puts a message's whole size, counted from its header.
constexpr int64_t size_in_first_fragment = 8;
constexpr int64_t size_in_rendezvous = 32;
constexpr int64_t request_in_rendezvous = 16;

constexpr size_t most_messages = 1 << 24;

/// A UCX queue has no terminator. It ends at the link that its tail points to, which is its own head when empty.
void walk(const Record& queue, const ReceiveVisitor& visit) {
    const Address tail = queue.pointer(ucp::queue::tail);
    for (Address link = queue.address(), next = queue.pointer(0); link != tail;) {
        link = next;
        next = visit(link);
    }
}

}  // namespace

uint64_t walk_wildcard_receives(const Target& target, Address matching, const ReceiveVisitor& visit) {
    const Copy state = target.read(matching, ucp::tag_match::next_sequence + 8);
    walk(state.part(0, ucp::queue::size), visit);
    return state.u64(ucp::tag_match::next_sequence);
}

void walk_other_receives(const Target& target, Address matching, const ReceiveVisitor& visit) {
    const Copy buckets = target.read(target.read_pointer(matching + ucp::tag_match::buckets),
                                     ucp::tag_match::bucket_count * ucp::queue::size);
    for (int64_t i = 0; i < ucp::tag_match::bucket_count; ++i)
        walk(buckets.part(i * ucp::queue::size, ucp::queue::size), visit);
}

// The read stops after the tag, since the payload may follow at once.
Message::Message(const Reader& reader, Address descriptor)
    : target_(reader.target), header_(reader.layout[Field::ucx_header]),
      descriptor_(target_.read(descriptor, header_ + 8)) {}

int64_t Message::bytes() const {
    const uint64_t flags = descriptor_.unsigned_at(ucp::descriptor::flags, 2);
    const Address header = descriptor_.address() + header_;
    if ((flags & descriptor_flag::in_one_piece) != 0)
        return int64_t{descriptor_.u32(ucp::descriptor::length)} - descriptor_.u32(ucp::descriptor::header_length);
    if ((flags & descriptor_flag::eager) != 0)
        return target_.read(header + size_in_first_fragment, 8).word(0);
    if ((flags & descriptor_flag::rendezvous) != 0)
        return target_.read(header + size_in_rendezvous, 8).word(0);
    throw Damage{"an unexpected message is of no known protocol", descriptor_.address()};
}

bool Message::is_synchronous() const {
    return (descriptor_.unsigned_at(ucp::descriptor::flags, 2) & descriptor_flag::synchronous) != 0;
}

// With error handling, UCX sends an odd key in place of the address.
Address Message::sender_request() const {
    if ((descriptor_.unsigned_at(ucp::descriptor::flags, 2) & descriptor_flag::rendezvous) == 0)
        return {};
    const Address id = target_.read_pointer(descriptor_.address() + header_ + request_in_rendezvous);
    return id.value() % 2 == 0 ? id : Address();
}

// Each node must point back at the one before it, which also rules out loops.
void for_each_unexpected(Reader& reader, Address matching, const std::function<void(const Message&)>& visit) {
    const Address head = matching + ucp::tag_match::unexpected;
    Address previous = head;
    Address next = reader.target.read_pointer(head + 8);
    for (size_t count = 0; next != head; ++count) {
        const Message message(reader, next - ucp::descriptor::link);
        if (message.record().pointer(ucp::descriptor::link) != previous || count == most_messages)
            throw Damage{"UCX's list of unexpected messages is torn", next};
        reader.attempt([&] { visit(message); });
        previous = std::exchange(next, message.record().pointer(ucp::descriptor::link + 8));
    }
}

}  // namespace mqdump::dll::ucx
