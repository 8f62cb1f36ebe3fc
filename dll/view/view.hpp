// The result of one refresh, whichever library it is of. It no longer depends on the target.
#pragma once

#include <deque>

#include "mqdump/group.hpp"
#include "target/reader.hpp"

namespace mqdump::dll {

struct Communicator {
    int32_t index = 0;
    Address address;
    uint64_t id = 0;  ///< the same in every member, unique in its world, and even
    uint64_t handle = 0;
    std::string name;
    int32_t send_context = MQDUMP_UNKNOWN;
    int32_t receive_context = MQDUMP_UNKNOWN;
    int32_t rank = MQDUMP_UNKNOWN;
    std::shared_ptr<const Group> group = std::make_shared<const Group>();
    std::shared_ptr<const Group> remote_group;  ///< of an intercommunicator
    std::optional<int32_t> parent;              ///< the index of the communicator that an internal one serves
    uint8_t role = mqdump_role_orphan;
    uint8_t incomplete = 0;

    /// The group that ranks in operations refer to.
    const Group& peers() const { return remote_group ? *remote_group : *group; }
    bool is_alone() const { return !remote_group && group->size() == 1; }
    /// For `id`, from a number that all members have for it. Communicators with no member in common may share that.
    /// Reports name an unnamed one by the bits from the fifth on.
    uint64_t id_from(uint64_t context) const;
};

inline mqdump_group published(const std::shared_ptr<const Group>& group) {
    return group ? mqdump_group{group->runs().data(), group->runs().size()} : mqdump_group{};
}

/// An operation of which nothing more is known yet.
mqdump_operation blank_operation(const Communicator& comm, mqs_op_class queue, uint8_t path);
/// Throws Damage, at that address, if its peer, tag or size cannot be.
void check_operation(const mqdump_operation& operation, const Communicator& comm, Address address);

/// Marks an unexpected message as one that MPI_Mprobe has taken.
inline void mark_probed(mqdump_operation& message) {
    message.state = mqdump_state_matched;
    message.flags |= mqdump_flag_probed;
}

constexpr uint8_t all_queues = (1 << MQDUMP_QUEUE_COUNT) - 1;

/// What a queue shows at best.
constexpr const char* shows_all = "peer, tag and size";

/// Describes a queue that is read with the part of the layout that holds `field`.
constexpr mqdump_queue_support read_with(Field field, const char* shows, const char* advice = nullptr) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a whole literal
    return {.shows = shows, .advice = advice, .layout_part = info_of(field).part.data()};
}

/// A library's reader fills in the members, and then publishes them.
class View {
public:
    View() = default;
    virtual ~View() = default;
    View(const View&) = delete;
    View& operator=(const View&) = delete;

    const mqdump_view& view() const { return view_; }
    /// Once it has been published.
    void complete_from_record(const Target& target);

protected:
    /// Sorts the operations, gives them their world ranks, and points `view_` at all of it.
    void publish(const std::optional<Damage>& damage);

    std::deque<Communicator> communicators_;
    std::vector<mqdump_operation> operations_;
    std::string job_name_;
    mqdump_view view_{};

private:
    std::string damage_;
    std::vector<mqdump_communicator> published_;
};

}  // namespace mqdump::dll
