// What a pending shared-memory send still holds of its message, for a debugger that cannot ask the receiver.
//
// No member says which protocol a send uses. An eager one writes only MPIDIG_sreq_async_t, and a rendezvous only the
// request's destination, buffer, count and datatype. The other half is whatever the last user left there, so each half
// is taken only when the other protocol is ruled out. Neither keeps the tag.

#include "transports/shm/shapes.hpp"
#include "transports/transports.hpp"

namespace mqdump::dll {
namespace {

using enum Field;

class Send {
public:
    Send(Scan& scan, const Request& request, const Record& extension)
        : scan_(scan), layout_(scan.layout), request_(request),
          transfer_(extension.part(layout_[send_transfer], shm::transfer::size)) {}

    void add_to(mqdump_operation& operation) const {
        if (!may_be_eager())
            add_rendezvous(operation);
        else if (operation.bytes == MQDUMP_UNKNOWN && eager_bytes() >= 0 && rendezvous_gives_no_other_size())
            operation.bytes = eager_bytes();
    }

private:
    Handle datatype() const { return Handle(request_.record.u32(layout_[generic_datatype])); }
    int64_t count() const { return request_.record.word(layout_[generic_count]); }
    int64_t eager_bytes() const {
        return static_cast<int64_t>(transfer_.u64(shm::transfer::sent) + transfer_.u64(shm::transfer::left));
    }

    /// An eager send is one segment. Once that has gone, only its acknowledgement is left to wait for.
    bool may_be_eager() const {
        const Handle type(transfer_.u32(shm::transfer::datatype));
        const int32_t segments = transfer_.i32(shm::transfer::segments);
        // A build with debugger lists writes every send's datatype in its request.
        return type.is(Handle::datatype) && (!scan_.has_debugger_lists() || type.bits() == datatype().bits()) &&
               (segments == 0 || (segments == 1 && request_.record.i32(layout_[request_count]) == 1));
    }

    /// A rendezvous keeps its datatype alive.
    bool rendezvous_gives_no_other_size() const {
        const Datatype* type = nullptr;
        try {
            type = scan_.datatypes.find(scan_, datatype());
        } catch (const Damage& damage) {
            // A leftover handle may well lie outside its pool.
            if (damage.unreadable)
                throw;
            return false;
        }
        // MPI_LONG_DOUBLE_INT is always alive, but its size may be unknown.
        if (type == nullptr)
            return datatype().bits() != mpi_long_double_int;
        int64_t bytes = 0;
        return !__builtin_mul_overflow(count(), type->size, &bytes) && bytes == eager_bytes();
    }

    void add_rendezvous(mqdump_operation& operation) const {
        const int32_t peer = request_.record.i32(layout_[send_destination]);
        // The thread may have been stopped while it was filling the request in.
        if (peer < 0 || peer >= scan_.required_communicator(request_).peers().size() || count() < 0 ||
            !datatype().is(Handle::datatype))
            return;
        operation.peer = peer;
        scan_.set_data(operation, request_, {generic_buffer, generic_count, generic_datatype});
    }

    Scan& scan_;
    const Layout& layout_;
    const Request& request_;
    Record transfer_;
};

}  // namespace

void complete_shm_sends(Scan& scan) {
    const Layout& layout = scan.layout;
    if (!layout.has(send_transfer, send_destination, generic_extension, generic_buffer, generic_count,
                    generic_datatype))
        return;
    std::vector<const Request*> sends;
    std::vector<Address> addresses;
    for (const Request& request : scan.requests.all())
        if (request.kind == request_kind::send && !request.complete && request.operation != nullptr &&
            request.operation->path == mqdump_path_host && request.record.pointer(layout[request_comm]) &&
            (!layout.has(send_is_local) || request.record.i32(layout[send_is_local]) == 1)) {
            sends.push_back(&request);
            addresses.push_back(request.record.pointer(layout[generic_extension]));
        }
    const Gathered extensions(scan.target, addresses, layout[send_transfer] + shm::transfer::size);
    for (size_t i = 0; i < sends.size(); ++i)
        scan.attempt([&] {
            const auto extension = extensions.at(addresses[i]);
            if (!extension)
                throw Damage::unreadable_at(addresses[i]);
            Send(scan, *sends[i], *extension).add_to(*sends[i]->operation);
        });
}

}  // namespace mqdump::dll
