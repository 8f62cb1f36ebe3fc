#include "base/error.hpp"
#include "diagnose/wait_graph.hpp"
#include "family/families.hpp"
#include "records/pmi.hpp"
#include "report/wording.hpp"
#include "snapshot/recording.hpp"
#include "stack/calls.hpp"
#include "unit/property.hpp"

namespace mqdump::test {
namespace {

TEST(Group, HoldsAnyListOfMembers) {
    EXPECT_TRUE(holds(300, [] {
        const auto members = *rc::gen::unique<std::vector<int32_t>>(rc::gen::inRange(0, 200));
        Group group;
        for (const int32_t member : members)
            group.append(member % 7 == 6 ? unknown : member);
        RC_ASSERT(group.size() == std::ssize(members));
        for (int32_t rank = 0; rank < group.size(); ++rank) {
            const int32_t member = members[static_cast<size_t>(rank)];
            RC_ASSERT(group.at(rank) == (member % 7 == 6 ? unknown : member));
            RC_ASSERT(group.rank_of(member).value_or(-1) == (member % 7 == 6 ? -1 : rank));
        }
    }));
}

TEST(Group, ARegularOneIsASingleRun) {
    Group group;
    for (int32_t member = 300000; member >= 0; member -= 3)
        group.append(member);
    EXPECT_EQ(group.runs().size(), 1U);
    EXPECT_EQ(group.lowest(), 0);
}

TEST(Recording, ServesAnyPartOfWhatWasReadAndNothingElse) {
    EXPECT_TRUE(holds(200, [] {
        Recording recording;
        std::map<uint64_t, std::byte> model;
        for (size_t piece = 1; piece < 8; ++piece) {
            const size_t start = 1 + draw(60);
            const std::vector bytes(1 + draw(12), static_cast<std::byte>(piece));
            recording.add_memory(Address(start), bytes);
            for (size_t i = 0; i < bytes.size(); ++i)
                model[start + i] = bytes[i];
        }
        for (uint64_t at = 0; at < 80; ++at) {
            const auto found = recording.read_value<std::array<std::byte, 2>>(Address(at));
            RC_ASSERT(found.has_value() == (model.contains(at) && model.contains(at + 1)));
            if (found)
                RC_ASSERT(*found == (std::array{model.at(at), model.at(at + 1)}));
        }
    }));
}

TEST(WaitGraph, ARingOfAMillionIsOneKnot) {
    constexpr Vertex size = 1'000'000;
    WaitGraph graph;
    for (Vertex vertex = 0; vertex < size; ++vertex)
        graph.link(graph.add(WaitGraph::Rule::one), (vertex + 1) % size);
    const auto components = graph.components(graph.stuck());
    ASSERT_EQ(components.size(), 1U);
    EXPECT_TRUE(components[0].is_cycle && components[0].is_closed);
}

TEST(Calls, EveryBindingHasTheCName) {
    for (const char* symbol : {"PMPI_Comm_split", "MPI_Comm_split", "pmpi_comm_split_", "mpi_comm_split__",
                               "MPI_COMM_SPLIT", "mpi_comm_split_f08_", "internal_Comm_split"})
        EXPECT_EQ(mpi_name(symbol), "MPI_Comm_split") << symbol;
    EXPECT_EQ(mpi_name("PMPI_Recv_c"), "MPI_Recv");
    EXPECT_EQ(mpi_name("MPIR_Waitall"), "");
}

TEST(Settings, NoneThatCanLoadCodeIsPassedOn) {
    const Environment harmless = {
        {"MPIR_CVAR_CH4_NETMOD", "ofi"}, {"UCX_PROTO_ENABLE", "y"}, {"FI_PROVIDER", "tcp;ofi_rxm"}};
    Environment given = {{"LD_PRELOAD", "a.so"},        {"LD_LIBRARY_PATH", "lib"},    {"UCX_MODULE_DIR", "lib"},
                         {"FI_PROVIDER_PATH", "lib"},   {"HWLOC_PLUGINS_PATH", "lib"}, {"PMI_FD", "5"},
                         {"UCX_RNDV_THRESH", "/a/path"}};
    given.insert(harmless.begin(), harmless.end());
    EXPECT_EQ(layout_settings(mpich_family(), given), harmless);
}

TEST(Launchers, EachGivesARankItsNumber) {
    const auto place = [](const Environment& environment) {
        Identity identity;
        read_launcher_variables(environment, identity);
        return std::pair(identity.launcher_rank, identity.launcher_size);
    };
    EXPECT_EQ(place({{"PMIX_RANK", "3"}}), std::pair(3, unknown));
    EXPECT_EQ(place({{"PALS_RANKID", "4"}}), std::pair(4, unknown));
    EXPECT_EQ(place({{"FLUX_TASK_RANK", "5"}, {"FLUX_JOB_SIZE", "9"}}), std::pair(5, 9));
    EXPECT_EQ(place({{"SLURM_PROCID", "6"}, {"SLURM_STEP_NUM_TASKS", "8"}}), std::pair(6, 8));
    // A batch script, and an mpiexec's rank below one of Slurm's tasks.
    EXPECT_EQ(place({{"SLURM_PROCID", "0"}}), std::pair(unknown, unknown));
    EXPECT_EQ(place({{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "2"}, {"PMI_RANK", "7"}, {"PMI_SIZE", "8"}}),
              std::pair(7, 8));
}

TEST(Wording, RangesAndHostileText) {
    EXPECT_EQ(ranges({63, 0, 2, 4, 5, 6, 2, 8, 9}), "0,2,4-6,8,9,63");
    EXPECT_EQ(ranges({0, 2, 4, 6}, 2), "0,2,... (4 in all)");
    EXPECT_EQ(printable("\x1b[2J\xff\n\xc3\xa9"), "\\x1b[2J\\xff\\n\xc3\xa9");
    EXPECT_EQ(printable_message(printable("a\x1b")), "a\\x1b");
    EXPECT_EQ(printable_message("a\x1b"), "a\\x1b");
}

}  // namespace
}  // namespace mqdump::test
