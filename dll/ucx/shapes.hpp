// The shapes in UCX's two layers, UCP and UCT, for the plug-in and the probe. Offsets are for 64 bits.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "mqdump/address.hpp"

namespace mqdump::ucp {

/// MPICH packs the context, the source and the tag, from the top down, into one ucp_tag_t.
constexpr int context_shift = 48;

/// ucp_request_t.
namespace request {
constexpr int64_t flags = 4;
constexpr int64_t user_data = 16;
constexpr int64_t endpoint = 24;  ///< of a send
// These count from a receive's tag.
constexpr int64_t tag_mask = 8;
constexpr int64_t sequence = 16;  ///< rises in posting order
constexpr int64_t received_tag = 32;
constexpr int64_t received_bytes = 40;
}  // namespace request

namespace request_flag {
constexpr uint32_t completed = 1 << 0;
constexpr uint32_t released = 1 << 1;
constexpr uint32_t finished = completed | released;
constexpr uint32_t uses_iterator = 1 << 2;  ///< the protocols that are the default from UCX 1.16
constexpr uint32_t data_is_out = 1 << 4;
constexpr uint32_t has_callback = 1 << 6;  ///< until it is released
constexpr uint32_t synchronous = 1 << 8;
constexpr uint32_t sends_tag = 1 << 14;  ///< in the older protocols
constexpr uint32_t receives_tag = 1 << 17;
}  // namespace request_flag

/// ucp_datatype_iter_t, counted from its length.
namespace iterator {
constexpr int64_t kind = -8;  ///< 0 if contiguous
constexpr int64_t progress = 8;
constexpr int64_t buffer = 16;
}  // namespace iterator

/// ucp_request_queue_t. It starts with the head of a ucs_queue_head_t.
namespace queue {
constexpr int64_t tail = 8;
constexpr int64_t size = 24;
}  // namespace queue

/// ucp_tag_match_t. It starts with the queue of receives for any tag or source.
namespace tag_match {
constexpr int64_t buckets = queue::size;  ///< points to the queues of all other receives
constexpr int64_t next_sequence = 32;
constexpr int64_t unexpected = 48;  ///< the list of all unexpected messages: previous, next
constexpr int64_t bucket_count = 1024;
}  // namespace tag_match

/// ucp_recv_desc_t: an unexpected message. Its header follows, and starts with the tag.
namespace descriptor {
constexpr int64_t link = 16;  ///< on the list of all unexpected messages
constexpr int64_t length = 32;
constexpr int64_t header_length = 36;
constexpr int64_t flags = 40;
}  // namespace descriptor

}  // namespace mqdump::ucp

/// ucs_mpool_t. Each element starts with a word that, while it is in use, points to the pool.
namespace mqdump::ucs::pool {

constexpr int64_t data = 8;
constexpr int64_t element_header = 8;
// In its ucs_mpool_data_t.
constexpr int64_t element_size = 0;
constexpr int64_t alignment = 8;
// In a ucs_mpool_chunk_t, which starts with the next.
constexpr int64_t elements = 8;
constexpr int64_t element_count = 16;

}  // namespace mqdump::ucs::pool

namespace mqdump::uct {

/// ucp_worker.num_ifaces follows the pointer to the array.
constexpr int64_t interface_count = 8;
constexpr int32_t most_interfaces = 128;

/// How an interface receives messages.
enum class Medium : uint8_t {
    unknown,
    none,  ///< it serves one process, or only copies data that a message has asked for
    fifo,  ///< uct_mm_iface_t
    tcp
};

/// Goes by uct_md.component and the name with which that starts. `read` takes an address and a size.
template <class Read>
Medium medium_of(Address memory_domain, Read read) {
    using enum Medium;
    constexpr std::pair<std::string_view, Medium> components[] = {
        {"posix", fifo},    {"sysv", fifo},     {"xpmem", fifo},    {"tcp", tcp},
        {"self", none},     {"cma", none},      {"knem", none},     {"cuda_cpy", none},
        {"cuda_ipc", none}, {"gdr_copy", none}, {"rocm_cpy", none}, {"rocm_ipc", none}};
    const auto component = read(read(memory_domain + 8, 8).pointer(0), 16);
    const std::string_view text(reinterpret_cast<const char*>(component.bytes().data()), component.bytes().size());
    for (const auto& [name, medium] : components)
        if (name == text.substr(0, text.find('\0')))
            return medium;
    return unknown;
}

}  // namespace mqdump::uct
