// One pass over a process, and the means by which its steps turn requests into operations.
#pragma once

#include <deque>

#include "mpich/communicators.hpp"
#include "mpich/datatypes.hpp"
#include "mpich/message_path.hpp"
#include "mpich/requests.hpp"

namespace mqdump::dll {

/// Where one member of a request's union keeps its buffer, count and datatype.
struct DataFields {
    Field buffer;
    Field count;
    Field datatype;
};

class Scan : public Reader {
public:
    explicit Scan(const Reader& reader) : Reader(reader), communicators(*this), requests(*this) {}

    const Abi& abi = layout.has(Field::has_standard_abi) ? standard_abi : mpich_abi;
    Communicators communicators;
    Requests requests;
    Datatypes datatypes;
    std::deque<KeptOperation> operations;
    Digest movement;  ///< of the counters that change only when the rank communicates
    uint8_t inbox = mqdump_inbox_empty;
    int64_t rank_width = 4;  ///< of the peer in a request, in bytes
    MessagePath self;
    MessagePath host;
    MessagePath network;

    /// Null for mqdump_path_none.
    const MessagePath* path(uint8_t which) const {
        return which < MQDUMP_PATH_COUNT ? std::array{&self, &host, &network}[which] : nullptr;
    }
    /// Whether MPICH was configured with --enable-debuginfo, and is recent enough to list receives too.
    bool has_debugger_lists() const { return layout.has(Field::shadow_send, Field::shadow_count); }

    /// Checks the operation, then keeps it. Throws Damage.
    KeptOperation& keep(mqdump_operation operation, Request* request);

    /// Describes each unhandled request that `wanted` accepts. Damage loses that one request.
    template <class Wanted, class Describe>
    void for_each_unhandled(Wanted wanted, Describe describe) {
        for (Request& request : requests.all())
            if (!request.handled && !attempt([&] { wanted(request) ? describe(request) : void(); }))
                request.handled = true;
    }

    /// Describes each request on a list, in order.
    template <class Describe>
    void for_each_listed(Address head, int32_t kind, Describe describe) {
        for (Request* request : requests.list(*this, head)) {
            request->handled = true;
            attempt([&] {
                if (request->kind != kind && !is_probed(*request))
                    throw Damage{"a list holds another kind of request", request->address()};
                describe(*request);
            });
        }
    }

    /// Null if the request names none. Throws Damage if it names one that does not exist.
    Communicator* communicator_of(const Request& request);
    /// The same, for a request that must have one.
    Communicator& required_communicator(const Request& request);

    /// Files the operation as the program's or as collective traffic. Throws Damage if the context is another's.
    static void set_context(mqdump_operation& operation, const Communicator& comm, int32_t context);
    int32_t context_of(const Request& request, Field field) const { return context_at(layout, request.record, field); }
    void set_data(mqdump_operation& operation, const Request& request, DataFields fields);
    void set_size(mqdump_operation& operation, int64_t count, Handle datatype);
    /// Source, tag and size of the message that a receive has met.
    void set_from_status(mqdump_operation& operation, const Request& request) const;
    int64_t bytes_in_status(const Request& request) const;
    bool is_cancelled(const Request& request) const;
    bool is_probed(const Request& request) const { return request.kind == layout[Field::probed_kind]; }
};

inline mqs_op_class queue_of(const Request& request) {
    return request.kind == request_kind::send ? mqs_pending_sends : mqs_pending_receives;
}

/// Whether a receive for this source or tag can take a message with that one.
inline bool accepts(int32_t asked, int32_t found) {
    return asked == MQDUMP_ANY || found == MQDUMP_UNKNOWN || asked == found;
}

/// A source or tag as a receive stores it.
inline int32_t or_wildcard(int64_t value) {
    return value < 0 ? MQDUMP_ANY : static_cast<int32_t>(value);
}

}  // namespace mqdump::dll
