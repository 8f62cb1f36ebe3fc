#include "ucx/requests.hpp"

#include <bit>
#include <set>

namespace mqdump::dll::ucx {

using enum Field;

void for_each_in_use(const Target& target, Address pool, int64_t chunks,
                     const std::function<void(const Record&)>& visit) {
    namespace shape = ucs::pool;
    constexpr int64_t most_elements = 1 << 22;
    constexpr int64_t largest_element = 4096;
    const Copy data = target.read(target.read_pointer(pool + shape::data), chunks + 8);
    const int64_t size = data.word(shape::element_size);
    const int64_t alignment = data.word(shape::alignment);
    if (size <= shape::element_header || size > largest_element || alignment > largest_element ||
        !std::has_single_bit(static_cast<uint64_t>(alignment)))
        throw Damage{"UCX's pool of requests has impossible sizes", pool};
    const int64_t stride = (size + alignment - 1) & -alignment;

    std::set<Address> seen;
    int64_t total = 0;
    for (Address next = data.pointer(chunks); next;) {
        const Copy chunk = target.read(next, shape::element_count + 4);
        const int64_t count = chunk.u32(shape::element_count);
        total += count;
        if (!seen.insert(next).second || count == 0 || total > most_elements)
            throw Damage{"UCX's pool of requests is torn", next};
        const Copy elements = target.read(chunk.pointer(shape::elements), (count - 1) * stride + size);
        for (int64_t i = 0; i < count; ++i)
            if (elements.pointer(i * stride) == pool)
                visit(elements.part(i * stride + shape::element_header, size - shape::element_header));
        next = chunk.pointer(0);
    }
}

// It is told from the envelope only by the transfer having begun.
bool Send::may_have_null_address() const {
    return tag() == 0 &&
           (flags() & (ucp::request_flag::uses_iterator | ucp::request_flag::data_is_out)) ==
               ucp::request_flag::uses_iterator &&
           (!layout_.has(ucx_iterator_bytes) || request_.word(at(ucx_iterator_bytes) + ucp::iterator::progress) != 0);
}

void Send::describe(mqdump_operation& operation) const {
    if ((flags() & ucp::request_flag::synchronous) != 0)
        operation.flags |= mqdump_flag_synchronous;
    if ((flags() & ucp::request_flag::uses_iterator) == 0) {
        if (layout_.has(ucx_send_bytes, ucx_send_buffer)) {
            operation.bytes = request_.word(at(ucx_send_bytes));
            operation.buffer = request_.pointer(at(ucx_send_buffer)).value();
        }
    } else if (layout_.has(ucx_iterator_bytes)) {
        const int64_t length = at(ucx_iterator_bytes);
        operation.bytes = request_.word(length);
        if (request_.u32(length + ucp::iterator::kind) == 0 && operation.bytes > 0)
            operation.buffer = request_.pointer(length + ucp::iterator::buffer).value();
    }
}

}  // namespace mqdump::dll::ucx
