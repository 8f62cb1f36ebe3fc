// Runs each kind of message loop a turn at a time, so that mqdump can test that a counter moves with every message.

#include <functional>

#include "learn/probe/verification/verification.hpp"

namespace mqdump::probe {
namespace {

constexpr int tag = 5;
constexpr int large = 1 << 18;

/// The learner and one peer. Messages go one way only, to the learner, which moves the fewest counters.
class Pair {
public:
    Pair(ProbeRanks& ranks, int peer)
        : ranks_(ranks), peer_(peer), sends_(ranks.rank() == peer), other_(sends_ ? 0 : 1),
          comm_(
              mpi_handle("Comm_split", comm_world, sends_ || ranks.is_learner() ? 0 : mpi_undefined, sends_ ? 1 : 0)) {}

    void run() {
        for (const auto& [send, bytes] : {std::pair("Send", 0), {"Ssend", 8}, {"Send", large}})
            loop([&, send = send, bytes = bytes] { transfer(send, bytes); });
        loop([&] {
            if (!sends_)
                mpi("Probe", other_, tag, comm_, &status_);
            transfer("Send", 8);
        });
        loop([&] { sends_ ? transfer("Send", 8) : receive_probed(); });
        persistent_loops();
        // The counters of Open MPI are not claimed to follow its windows.
        if (!is_open_mpi())
            window_loops();
        collective_loops();
        loop([&] { wait(mpi_handle("Ibarrier", comm_)); });

        idle();
        checkpoint("settling");
        idle();
        checkpoint("still");
    }

private:
    /// The first turn is not judged: connecting may move a counter that later messages do not.
    void loop(const std::function<void()>& turn) {
        for (const char* expected : {"start", "moved", "moved"}) {
            as_member(turn);
            checkpoint(expected);
        }
    }

    void as_member(const std::function<void()>& step) const {
        if (comm_ != comm_null)
            step();
    }

    void checkpoint(const char* expected) {
        ranks_.polling_barrier();
        ranks_.barrier();
        if (ranks_.is_learner()) {
            say("checkpoint " + std::to_string(peer_) + ' ' + expected);
            wait_until_resumed();
        }
        ranks_.barrier();
    }

    void idle() const {
        as_member([&] {
            for (int poll = 0; poll < 2000; ++poll)
                has_arrived(other_, tag, comm_);
        });
    }

    void transfer(const char* send, int bytes) {
        if (sends_)
            mpi(send, buffer_.data(), bytes, type_byte, other_, tag, comm_);
        else
            mpi("Recv", buffer_.data(), bytes, type_byte, other_, tag, comm_, &status_);
    }

    void receive_probed() {
        Word message = 0;
        mpi("Mprobe", other_, tag, comm_, &message, &status_);
        mpi("Mrecv", buffer_.data(), 8, type_byte, &message, &status_);
    }

    void persistent_loops() {
        Word request = request_null;
        as_member([&] {
            request = mpi_handle(sends_ ? "Send_init" : "Recv_init", buffer_.data(), 8, type_byte, other_, tag, comm_);
        });
        loop([&] {
            mpi("Start", &request);
            wait(request);
        });
        if (!has_partitions())
            return;
        as_member([&] {
            request = mpi_handle(sends_ ? "Psend_init" : "Precv_init", buffer_.data(), 1, int64_t{8}, type_byte, other_,
                                 tag, comm_, info_null);
        });
        loop([&] {
            mpi("Start", &request);
            if (sends_)
                mpi("Pready", 0, request);
            wait(request);
        });
    }

    /// After a few calls, ch4 does a host's collectives with flags in shared memory, and sends no message.
    void collective_loops() {
        const std::function<void()> collectives[] = {
            [&] { mpi("Barrier", comm_); },
            [&] { mpi("Allreduce", &buffer_[0], &buffer_[8], 1, type_int, op_sum, comm_); },
            [&] { mpi("Bcast", buffer_.data(), 1, type_int, 1, comm_); }};
        for (const auto& collective : collectives) {
            for (int call = 0; call < 6; ++call)
                as_member(collective);
            loop(collective);
        }
    }

    void window_loops() {
        Word window = 0;
        Word group = 0;
        as_member([&] {
            window = mpi_handle("Win_create", buffer_.data(), int64_t{64}, 1, info_null, comm_);
            group = mpi_handle("Group_incl", mpi_handle("Comm_group", comm_), 1, &other_);
        });
        loop([&] {
            mpi(sends_ ? "Win_start" : "Win_post", group, 0, window);
            mpi(sends_ ? "Win_complete" : "Win_wait", window);
        });
        loop([&] { mpi("Win_fence", 0, window); });
    }

    ProbeRanks& ranks_;
    int peer_;
    bool sends_;
    int other_;
    Word comm_;
    Status status_{};
    /// Windows and requests outlive this object.
    static inline std::array<char, large> buffer_{};
};

}  // namespace

void run_loops(ProbeRanks& ranks) {
    for (const int peer : {neighbour_rank, remote_ranks[0]})
        Pair(ranks, peer).run();
}

}  // namespace mqdump::probe
