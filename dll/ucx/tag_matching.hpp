// UCX's ucp_tag_match_t: the receives that wait for a message, and the messages that wait for a receive. What a tag
// means is up to the MPI library.
#pragma once

#include <functional>

#include "target/reader.hpp"
#include "ucx/shapes.hpp"

namespace mqdump::dll::ucx {

/// Takes the address of a receive's link, and returns the next. It must throw Damage on one that it has had before.
using ReceiveVisitor = std::function<Address(Address link)>;

/// Visits the receives for any tag or source. Returns how many receives have ever been posted.
uint64_t walk_wildcard_receives(const Target& target, Address matching, const ReceiveVisitor& visit);
void walk_other_receives(const Target& target, Address matching, const ReceiveVisitor& visit);

/// A ucp_recv_desc_t.
class Message {
public:
    Message(const Reader& reader, Address descriptor);

    const Record& record() const { return descriptor_; }
    uint64_t tag() const { return descriptor_.u64(header_); }
    int64_t bytes() const;
    bool is_synchronous() const;
    /// The ucp_request_t that waits in the sender for a rendezvous; null for any other message.
    Address sender_request() const;

private:
    const Target& target_;
    int64_t header_;
    Copy descriptor_;
};

/// In the order of their arrival. Damage in `visit` loses that one message.
void for_each_unexpected(Reader& reader, Address matching, const std::function<void(const Message&)>& visit);

}  // namespace mqdump::dll::ucx
