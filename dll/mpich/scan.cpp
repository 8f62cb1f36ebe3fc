#include "mpich/scan.hpp"

namespace mqdump::dll {

KeptOperation& Scan::keep(mqdump_operation operation, Request* request) {
    check_operation(operation, communicators.all()[static_cast<size_t>(operation.communicator)],
                    request != nullptr ? request->address() : Address());
    if (request == nullptr)
        return operations.emplace_back(KeptOperation{operation});
    operation.request = request->address().value();
    operation.handle = request->record.u32(object_header::handle);
    request->handled = true;
    request->operation = &operations.emplace_back(KeptOperation{operation});
    return *request->operation;
}

Communicator* Scan::communicator_of(const Request& request) {
    const Address address = request.record.pointer(layout[Field::request_comm]);
    Communicator* comm = communicators.at(address);
    if (address && comm == nullptr)
        throw Damage{"a request names a communicator that does not exist", request.address()};
    return comm;
}

Communicator& Scan::required_communicator(const Request& request) {
    if (Communicator* comm = communicator_of(request))
        return *comm;
    throw Damage{"a request has lost its communicator", request.address()};
}

void Scan::set_context(mqdump_operation& operation, const Communicator& comm, int32_t context) {
    const int32_t expected = operation.queue == mqs_pending_sends ? comm.send_context : comm.receive_context;
    if ((context & ~context_bits::collective) != expected)
        throw Damage{"a request's context is not that of its communicator", comm.address};
    if (context != expected)
        operation.flags |= mqdump_flag_collective;
}

void Scan::set_data(mqdump_operation& operation, const Request& request, DataFields fields) {
    // Old releases count in an int, later ones in an MPI_Aint. The datatype always follows the count, so the distance
    // between them is the count's width.
    const int64_t width = layout[fields.datatype] - layout[fields.count] == 4 ? 4 : target.pointer_size();
    operation.buffer = request.record.pointer(layout[fields.buffer]).value();
    set_size(operation, request.record.signed_at(layout[fields.count], width),
             Handle(request.record.u32(layout[fields.datatype])));
}

void Scan::set_size(mqdump_operation& operation, int64_t count, Handle datatype) {
    if (count < 0)
        throw Damage{"an operation's count is negative", Address(operation.request)};
    operation.count = count;
    operation.bytes = count == 0 ? 0 : MQDUMP_UNKNOWN;
    attempt([&] {
        const Datatype* type = datatypes.find(*this, datatype);
        int64_t bytes = 0;
        if (type != nullptr && !__builtin_mul_overflow(count, type->size, &bytes)) {
            operation.bytes = bytes;
            operation.datatype = type->name.c_str();
        }
    });
}

int64_t Scan::bytes_in_status(const Request& request) const {
    const int64_t status = layout[Field::request_status];
    const int64_t high = request.record.u32(status + abi.status.count_high_and_cancelled) >> 1;
    return high << 32 | request.record.u32(status + abi.status.count_low);
}

bool Scan::is_cancelled(const Request& request) const {
    return (request.record.u32(layout[Field::request_status] + abi.status.count_high_and_cancelled) & 1) != 0;
}

void Scan::set_from_status(mqdump_operation& operation, const Request& request) const {
    const auto known = [&](int64_t field) -> int32_t {
        const int32_t value = request.record.i32(layout[Field::request_status] + field);
        return value < 0 ? MQDUMP_UNKNOWN : value;
    };
    operation.peer = known(abi.status.source);
    operation.tag = known(abi.status.tag);
    operation.bytes = bytes_in_status(request);
}

}  // namespace mqdump::dll
