// UCX's ucp_request_t: the pool of them, and what a send keeps.
#pragma once

#include <functional>

#include "mqd_extension.h"
#include "target/reader.hpp"
#include "ucx/shapes.hpp"

namespace mqdump::dll::ucx {

/// Visits what is in use of a ucs_mpool_t, whose data has its list of chunks at this offset. Throws Damage.
void for_each_in_use(const Target& target, Address pool, int64_t chunks,
                     const std::function<void(const Record&)>& visit);

/// A view of ucp_request_t.send.
class Send {
public:
    Send(const Layout& layout, const Record& request) : layout_(layout), request_(request) {}

    Address endpoint() const { return request_.pointer(at(Field::ucx_send_endpoint)); }
    /// This shares a union with the address of the receiver's buffer, which overwrites it once the receiver asks for
    /// the data. The caller must check that it decodes to an envelope of this rank.
    uint64_t tag() const { return request_.u64(at(Field::ucx_send_tag)); }
    /// A null address does decode, as tag 0 from rank 0 on context 0.
    bool may_have_null_address() const;
    /// Sets its size, its buffer and whether it is synchronous.
    void describe(mqdump_operation& operation) const;

private:
    /// The layout counts from the handle.
    int64_t at(Field field) const { return layout_[field] - layout_[Field::ucx_start]; }
    uint32_t flags() const { return request_.u32(ucp::request::flags); }

    const Layout& layout_;
    Record request_;
};

}  // namespace mqdump::dll::ucx
