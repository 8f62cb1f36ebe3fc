// The input overwrites words in the records of two ranks, whose queues then follow from those alone.

#include <cstring>

#include "fuzz/fuzz.hpp"
#include "stack/record_reader.hpp"

using namespace mqdump;

namespace {

constexpr uint64_t runs_address = 0x1000;
constexpr uint64_t record_address = 0x100000;

struct NoCode final : Code {
    Frame describe(Address address) override { return {.offset = address.value()}; }
    std::vector<Frame> describe_in_source(Address address) override { return {describe(address)}; }
    Origin origin_of(Address /*address*/) override { return Origin::program; }
    std::string module_path(Address /*address*/) override { return {}; }
    std::string program_path() override { return {}; }
    File open_file(const fs::path& /*path*/) override { return {}; }
    std::vector<AddressRange> anonymous_memory() override { return {}; }
    const python::Interpreter* interpreter() override { return nullptr; }
};

/// Of a rank that has sent a message and joined a collective, and is in a call. Returns the parts that are in use.
std::vector<std::span<std::byte>> fill(record::Memory& memory, int32_t rank) {
    using record::Function;
    const record::ScopeId world{1 << 16};
    memory.head = {
        .version = record::version, .handle_size = 4, .rank = rank, .world_size = 2, .thread_count = 1, .log_size = 1};
    memory.scopes.keys[0] = memory.requests.keys[0] = memory.collectives.keys[0] = memory.locks.keys[0] = 1;
    memory.channels.keys[0] =
        std::bit_cast<uint64_t>(record::Channel::Key{.peer = rank == 0 ? 1U : 0U, .is_send = 1, .is_used = 1});
    memory.scopes.entries[0] = {
        .handle = 1, .identity = 1, .collectives = 1, .runs = runs_address, .run_count = 1, .id = world, .rank = rank};
    memory.requests.entries[0] = {.peer = 1 - rank, .tag = 3, .scope = world, .function = Function::Irecv};
    memory.channels.entries[0] = {.total = 1};
    memory.collectives.entries[0] = {.bytes = 4, .function = Function::Bcast};
    memory.threads[0].id = 1;
    memory.threads[0].call_count = 1;
    memory.threads[0].calls[0] = {.peer = 1 - rank,
                                  .tag = 2,
                                  .scope = world,
                                  .function = rank == 0 ? Function::Recv : Function::Bcast,
                                  .state = record::Call::State::active};
    const auto bytes_of = [](auto&... parts) {
        return std::vector<std::span<std::byte>>{std::as_writable_bytes(std::span(&parts, 1))...};
    };
    return bytes_of(memory.head, memory.scopes.entries[0], memory.requests.entries[0], memory.channels.keys[0],
                    memory.channels.entries[0], memory.collectives.entries[0], memory.locks.entries[0], memory.log[0],
                    memory.threads[0].call_count, memory.threads[0].calls[0]);
}

Rank rank_from(int32_t number, std::span<const uint8_t> changes) {
    const auto memory = std::make_unique<record::Memory>();
    std::array<mqdump_run, 2> runs{{{0, 2, 0, 1}}};
    std::vector<std::span<std::byte>> parts = fill(*memory, number);
    parts.push_back(std::as_writable_bytes(std::span(runs)));
    for (; changes.size() >= 6; changes = changes.subspan(6))
        if (const std::span part = parts[changes[0] / 2 % parts.size()]; changes[0] % 2 == number)
            std::memcpy(&part[changes[1] % (part.size() / 4) * 4], &changes[2], 4);

    // Millions of members in other worlds are possible, and only take time.
    for (mqdump_run& run : runs)
        run.count = run.first < 0 ? std::min(run.count, 1000) : run.count;
    Recording target;
    target.add_memory(Address(runs_address), std::as_bytes(std::span(runs)));
    target.add_memory(Address(record_address), std::as_bytes(std::span(memory.get(), 1)));
    NoCode code;
    Rank rank{.process = {.launcher_rank = number, .launcher_size = 2}};
    const Call call{std::string(record::signature_of(memory->threads[0].calls[0].function).name)};
    rank.threads = {{.id = 1, .activity = Activity::in_mpi, .call = call, .is_waiting = true}};
    attach_record(rank, RecordCopy(target, Address(record_address), RecordCopy::Extent::everything).decode(code));
    return rank;
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    test::report_on({rank_from(0, {data, size}), rank_from(1, {data, size})});
    return 0;
}
