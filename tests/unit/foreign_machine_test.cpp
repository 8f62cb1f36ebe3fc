// A made-up ch3 process on a 32-bit big-endian machine.

#include <gtest/gtest.h>

#include "unit/captured.hpp"
#include "unit/strict_host.hpp"

namespace mqdump::test {
namespace {

constexpr uint32_t base = 0x80001000;
constexpr uint32_t comms = base + 0x100;
constexpr uint32_t table = base + 0x600;
constexpr uint32_t requests = base + 0x800;
constexpr uint32_t comm_size = 192;
constexpr uint32_t request_size = 96;

class BigEndianProcess {
public:
    BigEndianProcess() {
        memory.described_machine = {.pointer_size = 4, .big_endian = true};
        memory.add_memory(Address(base), std::vector<std::byte>(0x1000));
        memory.symbols = {{"PMPI_Init", 0x1000},
                          {"MPIR_Comm_mem", base},
                          {"MPIR_Request_mem", base + 0x40},
                          {"MPIR_Datatype_mem", base + 0x80},
                          {"MPIR_Comm_builtin", comms},
                          {"recvq_posted_head", base + 0xc0},
                          {"recvq_unexpected_head", base + 0xc4}};
        memory.types = {
            {"MPIR_Object_alloc_t", {32, {{"kind", 16}, {"direct", 24}}}},
            {"MPIR_Comm",
             {comm_size,
              {{"context_id", 8},
               {"recvcontext_id", 10},
               {"remote_size", 12},
               {"rank", 16},
               {"local_size", 20},
               {"comm_kind", 24},
               {"name", 28},
               {"dev", 160}}}},
            {"MPIDI_CH3I_comm_t", {8, {{"vcrt", 0}, {"local_vcrt", 4}}}},
            {"MPIDI_VCRT", {16, {{"vcr_table", 12}}}},
            {"MPIR_Datatype", {160, {{"size", 8}, {"name", 12}}}},
            {"MPIR_Request", {request_size, {{"cc", 16}, {"comm", 20}, {"status", 24}, {"next", 44}, {"dev", 48}}}},
            {"MPIDI_Request", {48, {{"match", 0}, {"user_buf", 16}, {"user_count", 20}, {"datatype", 24}}}},
            {"MPIDI_Message_match_parts_t", {8, {{"tag", 0}, {"rank", 4}, {"context_id", 6}}}}};
        put(base + 16, {1, comm_size});
        put(base + 0x40, {0, 1, 0, 0, 0xb, request_size, requests, 4});
        put(table + 12, {0xa000, 0xb000, 0xc000});
        put(table + 0x40 + 12, {0xc000, 0xb000});
        // The world has three ranks, of which this is the second. The other communicator holds ranks 2 and 1.
        put(comms, {0x44000000, 1, 0, 3, 1, 3, 0, 0x77000000});
        put(comms + 160, {table});
        put(comms + comm_size, {0x44000001, 1, 0x01100110, 2, 1, 2, 0, 0x70000000});
        put(comms + comm_size + 160, {table + 0x40});
    }

    void put(uint32_t address, std::initializer_list<uint32_t> words) {
        std::vector<std::byte> bytes;
        for (const uint32_t word : words)
            for (const int shift : {24, 16, 8, 0})
                bytes.push_back(static_cast<std::byte>(word >> shift));
        memory.add_memory(Address(address), bytes);
    }

    Recording memory;
};

TEST(ForeignMachine, WordSizeAndByteOrderComeFromTheHost) {
    BigEndianProcess process;
    // A receive of 1,000 doubles from any source, an unexpected message of 5 GiB, and a send of 3 ints.
    process.put(requests, {0xac000000, 2, 2, 0, 1, comms});
    process.put(requests + 48, {0x01020304, 0xfffe0000, 0, 0, 0xdead0000, 1000, 0x4c00080b});
    process.put(requests + request_size, {0xac000001, 2, 2, 0, 1, 0, 0x40000000, 2});
    process.put(requests + request_size + 48, {7, 0x00000110});
    process.put(requests + 2 * request_size, {0xac000002, 2, 1, 0, 1, comms + comm_size});
    process.put(requests + 2 * request_size + 48, {9, 0x00000110, 0, 0, 0xbeef0000, 3, 0x4c000405});
    process.put(base + 0xc0, {requests, requests + request_size});

    const CachedLayout none("");
    const Plugin plugin(Plugin::own_path());
    const Listing listing = StrictHost(plugin, process.memory).refresh();
    ASSERT_EQ(listing.failure, mqs_ok) << listing.message;
    ASSERT_EQ(listing.communicators.size(), 2U);
    const auto only = [&](size_t comm, mqs_op_class queue) {
        const auto& operations = listing.communicators[comm].queues[queue].operations;
        EXPECT_EQ(operations.size(), 1U);
        const mqs_pending_operation& found = operations.at(0);
        return std::vector<int64_t>{found.desired_local_rank, found.desired_global_rank, found.desired_tag,
                                    found.desired_length, static_cast<int64_t>(found.buffer)};
    };
    EXPECT_STREQ(listing.communicators[1].about.name, "p");
    EXPECT_EQ(listing.communicators[1].group, (std::vector{2, 1}));
    EXPECT_EQ(only(0, mqs_pending_receives), (std::vector<int64_t>{-1, -1, 0x01020304, 8000, 0xdead0000}));
    EXPECT_EQ(only(1, mqs_unexpected_messages), (std::vector<int64_t>{0, 2, 7, int64_t{5} << 30, 0}));
    EXPECT_EQ(only(1, mqs_pending_sends), (std::vector<int64_t>{0, 2, 9, 12, 0xbeef0000}));
}

}  // namespace
}  // namespace mqdump::test
