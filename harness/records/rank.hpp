// The plain records of one look at one rank. Everything after the harness works from these alone.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/name.hpp"
#include "mqdump/group.hpp"
#include "records/thread.hpp"

namespace mqdump {

struct Record;

/// Stand-ins for a rank, tag, size or count.
constexpr int32_t any = MQDUMP_ANY;
constexpr int32_t unknown = MQDUMP_UNKNOWN;

/// Below this level, MPI_THREAD_MULTIPLE, only one thread at a time may be in MPI.
constexpr int32_t thread_multiple = 3;

enum class Queue : uint8_t { sends, receives, unexpected };
enum class State : uint8_t { pending, matched, complete, cancelled, inactive, handshake, probing };
/// What the library has made a communicator for.
enum class Purpose : uint8_t { unstated, window, file };
enum class Role : uint8_t { user, internal, orphan };
/// The path of the transport that holds an operation. mqd_extension.h says what each means.
enum class Path : uint8_t { self, host, network, none };
/// Where messages wait in shared memory until the rank looks at them.
enum class Inbox : uint8_t { empty, holds_messages, hidden };

static_assert(static_cast<int>(Queue::unexpected) == mqs_unexpected_messages);
static_assert(static_cast<int>(State::probing) == mqdump_state_probing);
static_assert(static_cast<int>(Role::orphan) == mqdump_role_orphan);
static_assert(static_cast<int>(Path::none) == mqdump_path_none);
static_assert(static_cast<int>(Inbox::hidden) == mqdump_inbox_unknown);

struct Communicator {
    uint64_t id = 0;  ///< the same in every member
    std::string name;
    MpiHandle handle = 0;
    int32_t send_context = unknown;
    int32_t receive_context = unknown;
    int32_t rank = unknown;
    int32_t size = 0;
    std::optional<int32_t> parent;  ///< index of the communicator that an internal one serves
    Role role = Role::user;
    uint8_t incomplete = 0;
    Purpose purpose = Purpose::unstated;
    std::shared_ptr<const Group> group;         ///< null if the plug-in does not tell
    std::shared_ptr<const Group> remote_group;  ///< of an intercommunicator

    /// The group that ranks in operations refer to.
    const Group* peers() const { return remote_group ? remote_group.get() : group.get(); }
    bool sees_all(Queue queue) const { return (incomplete >> static_cast<int>(queue) & 1) == 0; }
    bool operator==(const Communicator&) const = default;
};

struct Operation {
    int32_t communicator = 0;  ///< index in the rank's list
    Queue queue = Queue::receives;
    State state = State::pending;
    Path path = Path::none;
    uint8_t flags = 0;
    int32_t peer = unknown;
    int32_t world_peer = unknown;
    int32_t peer_world = unknown;  ///< set if the peer is in another world, made by MPI_Comm_spawn
    int32_t tag = unknown;
    int64_t bytes = unknown;
    int64_t count = unknown;
    Name datatype;
    Name step;
    MpiHandle handle = 0;
    uint64_t request = 0;
    uint64_t peer_request = 0;
    uint64_t buffer = 0;
    bool may_be_complete = false;  ///< only a record shows it, and cannot tell

    bool has(int flag) const { return (flags & flag) != 0; }
    bool is_collective() const { return has(mqdump_flag_collective); }
    /// The request of a non-blocking collective that is under way, and not one of its messages.
    bool is_whole_collective() const { return has(mqdump_flag_whole_collective) && is_unfinished(); }
    bool is_unfinished() const { return state == State::pending || state == State::matched; }
    /// An unfinished message of the program's own.
    bool is_queued() const { return is_unfinished() && !is_collective(); }
    bool operator==(const Operation&) const = default;
};

/// mqd_extension.h says what each member means.
struct Window {
    MpiHandle handle = 0;
    int32_t communicator = 0;  ///< index in the rank's list
    int32_t locks = 0;
    Group exposed_to{};
    Group accessing{};
};

enum class Phase : uint8_t {
    unread,  ///< nothing is known but, perhaps, why
    before_init,
    running,
    finalized,
    gone
};

/// Who a process is, as the system and the launcher tell it.
struct Identity {
    std::string host;
    int32_t pid = 0;
    std::string program;
    int32_t launcher_rank = unknown;
    int32_t launcher_size = unknown;
    bool spawned = false;
    bool has_no_mpi = false;  ///< it has a rank's environment, but no MPI library
    bool stopped = false;     ///< by a signal or another debugger
    int32_t fatal_signal = 0;
    std::string unknown_python{};  ///< the version of an interpreter whose frames cannot be read

    bool operator==(const Identity&) const = default;
};

struct Rank {
    Identity process;
    std::string source;  ///< the file that it was read from, if any
    Phase phase = Phase::unread;
    std::string problem;             ///< why it is unread, or what is damaged
    const Family* family = nullptr;  ///< null unless its queues were read
    std::string job_name;
    int32_t world = 0;
    int32_t rank = unknown;
    int32_t world_size = unknown;
    int32_t thread_level = unknown;
    std::array<uint8_t, MQDUMP_PATH_COUNT> claims{};  ///< by Path
    std::string why_incomplete;                       ///< why a queue cannot be seen in full, if its transport knows
    bool shared_memory = false;
    Inbox inbox = Inbox::empty;
    bool by_other_plugin = false;  ///< so only what MQD itself gives is known
    bool is_verified = false;      ///< its layout is from debug information, or was checked under its own settings
    bool has_unlisted_requests = false;  ///< unfinished ones that are not among `operations`
    bool shows_arrivals = false;         ///< each message to or from it changes `movement` at one end
    bool uses_tcp = false;               ///< `movement` must cover its sockets for that
    bool loses_packets = false;          ///< TCP is retransmitting for it, or a UDP socket of its has overflowed
    uint64_t movement = 0;               ///< changes when it communicates
    std::vector<Communicator> communicators;
    std::vector<Operation> operations;  ///< by communicator, then queue, then matching order
    std::vector<Window> windows;
    std::map<MpiHandle, Group> groups;  ///< listed only if it has a window
    std::vector<Thread> threads;
    std::shared_ptr<const Record> record;  ///< null without the recorder
    bool is_from_records = false;          ///< its `operations` follow from those of the whole job

    /// Its queues cannot be read, as in a library of another family.
    bool has_only_stacks() const { return phase == Phase::unread && !threads.empty(); }
    bool may_be_thread_multiple() const { return thread_level < 0 || thread_level >= thread_multiple; }
    bool has_nonblocking_collective() const {
        return std::ranges::any_of(operations, std::mem_fn(&Operation::is_whole_collective));
    }

    /// Whether the transport that holds the operation makes this mqdump_claim_.
    bool is_claimed_for(const Operation& operation, int claim) const {
        return operation.path < Path::none && (claims[static_cast<size_t>(operation.path)] & claim) != 0;
    }
    const Communicator& communicator_of(const Operation& operation) const {
        return communicators[static_cast<size_t>(operation.communicator)];
    }
    const Communicator& communicator_of(const Window& window) const {
        return communicators[static_cast<size_t>(window.communicator)];
    }
    /// The program's communicator that an operation serves, which for collectives may not be the one it travels on.
    const Communicator& owner_of(const Operation& operation) const {
        const Communicator& comm = communicator_of(operation);
        return comm.parent ? communicators[static_cast<size_t>(*comm.parent)] : comm;
    }
    const Communicator* find_communicator(MpiHandle handle) const {
        for (const Communicator& comm : communicators)
            if (comm.handle == handle && comm.role == Role::user)
                return &comm;
        return nullptr;
    }
};

}  // namespace mqdump
