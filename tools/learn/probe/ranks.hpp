// The probe's ranks, the communicators and datatypes that they make, and the messages between them.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <random>
#include <vector>

#include "learn/probe/mpi.hpp"
#include "learn/probe/protocol.hpp"

namespace mqdump::probe {

// MPICH is told that the even ranks are on one host and the odd ones on another.
constexpr int neighbour_of(int rank) {
    return rank ^ 2;
}
constexpr int neighbour_rank = neighbour_of(learner_rank);  ///< on the learner's host
inline constexpr std::array remote_ranks = {0, 2};          ///< on the other host

/// A rank of MPI_COMM_WORLD, or any source.
using WorldPeer = std::optional<int>;
inline constexpr WorldPeer any_source = std::nullopt;

/// Prints a line for mqdump.
void say(const std::string& line);
/// Must be called before MPI starts any thread, so that only wait_until_resumed() receives mqdump's resume_signal().
void block_resume_signal();
void wait_until_resumed();
/// ch3 has the functions of partitioned communication, but they only fail.
bool has_partitions();

struct Comm {
    Word handle = comm_null;
    std::string name;
    int rank = 0;
    std::vector<int> group;         ///< world ranks
    std::vector<int> remote_group;  ///< of an intercommunicator
    Word window = 0;                ///< after make_windows()

    const std::vector<int>& peers() const { return remote_group.empty() ? group : remote_group; }
    /// Its rank among the peers, if it is one.
    std::optional<int> peer_of(int world_rank) const;
};

struct Type {
    Word handle;
    int64_t size;
    int64_t extent;
    std::string name;
};

inline Type byte_type{type_byte, 1, 1, ""};
inline Type int_type{type_int, 4, 4, ""};

/// One send or receive, before it is posted.
struct Message {
    const Comm* comm;
    int peer;
    int tag;
    int count;
    Type type;
    void* buffer;

    int64_t bytes() const { return count * type.size; }
    int world_peer() const { return comm->peers().at(static_cast<size_t>(peer)); }
    /// Calls any function with the arguments of MPI_Isend.
    Word post(const char* function) const {
        return mpi_handle(function, buffer, count, type.handle, peer, tag == mpi_any_tag ? tag_wildcard : tag,
                          comm->handle);
    }
    /// The same for MPI_Psend_init and MPI_Precv_init.
    Word post_partitioned(const char* function, int parts) const {
        return mpi_handle(function, buffer, parts, int64_t{count}, type.handle, peer, tag, comm->handle, info_null);
    }
};

/// Memory that is never freed, and that costs nothing until it is touched.
void* allocate_buffer(int64_t bytes);
/// A message with a buffer of its own.
Message make_message(const Comm& comm, WorldPeer peer, int tag, int count, const Type& type);

inline Word make_window(const Comm& comm) {
    return mpi_handle("Win_create", allocate_buffer(4096), int64_t{64}, 1, info_null, comm.handle);
}

/// This rank's view of the probe's job.
class ProbeRanks {
public:
    explicit ProbeRanks(uint64_t seed);

    int rank() const { return rank_; }
    bool is_learner() const { return rank_ == learner_rank; }
    int largest_tag() const { return largest_tag_; }

    /// Those that this rank belongs to: the world, duplicates, one of each rank-map shape, and an intercommunicator.
    const std::vector<Comm>& comms() const { return comms_; }
    const Comm& world() const { return comms_.front(); }
    /// Enough communicators of this rank alone to spill into a second block of the pool.
    const std::vector<Comm>& lone_comms() const { return lone_comms_; }
    const std::vector<Type>& contiguous_types() const { return contiguous_types_; }
    const Type& strided_type() const { return strided_type_; }

    /// Gives each intracommunicator among so many of comms() its window.
    void make_windows(size_t count, Word (*make)(const Comm&)) {
        for (Comm& comm : std::span(comms_).first(count))
            comm.window = comm.remote_group.empty() ? make(comm) : 0;
    }

    /// Ranks that draw in the same order get the same numbers.
    int random(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

    /// Waits for the other ranks without calling MPI, so that no message moves.
    void barrier() {
        wait_for_all([] {});
    }
    /// Waits for them while MPI makes progress.
    void polling_barrier();

    /// A launcher may cut the output of one rank anywhere to pass on another's, so only the learner says these. Every
    /// rank calls the first, which is a barrier.
    void say_together(const std::vector<std::string>& lines);
    void say_ready() const;

    using Words = std::array<uint64_t, 8>;
    /// A polling barrier that returns the root's words on every rank. It sends no message.
    Words broadcast(int root, const Words& words);

private:
    struct Shared {
        std::atomic<int> arrivals;
        /// Used in turn, since a root may write the next words before a slow rank has read the last.
        std::array<Words, 2> words;
        std::array<pid_t, rank_count> pids;
        std::array<std::array<char, 1 << 16>, rank_count> texts;
    };

    template <class Idle>
    void wait_for_all(Idle idle) {
        ++barriers_;
        for (++shared_->arrivals; shared_->arrivals < barriers_ * rank_count; nap())
            idle();
    }

    void share_memory();
    void make_comms();
    void make_types();
    void add_comm(std::vector<Comm>& list, Word handle, std::vector<int> group, std::vector<int> remote_group = {});
    Word split(const std::vector<std::vector<int>>& groups);

    std::mt19937_64 random_;
    int rank_;
    int largest_tag_ = 0;
    Shared* shared_ = nullptr;
    int barriers_ = 0;
    std::vector<Comm> comms_;
    std::vector<Comm> lone_comms_;
    std::vector<Type> contiguous_types_;
    Type strided_type_{};
};

}  // namespace mqdump::probe
