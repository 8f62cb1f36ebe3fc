#include "host/session.hpp"

#include <cstring>

#include "base/error.hpp"
#include "family/families.hpp"

namespace mqdump {
namespace {

/// Bounds a plug-in that follows a looping list.
constexpr size_t most_entries = 1 << 24;

Group from_view(const mqdump_group& group) {
    return Group(std::vector(group.runs, group.runs + group.run_count));
}

/// Communicators that share a table in the target share a group here.
class Groups {
public:
    std::shared_ptr<const Group> from(const mqdump_group& group) {
        if (group.run_count == 0)
            return nullptr;
        auto& known = known_[group.runs];
        if (!known)
            known = std::make_shared<const Group>(from_view(group));
        return known;
    }

private:
    std::map<const mqdump_run*, std::shared_ptr<const Group>> known_;
};

Operation from_view(const mqdump_operation& in) {
    return {.communicator = in.communicator,
            .queue = static_cast<Queue>(in.queue),
            .state = static_cast<State>(in.state),
            .path = static_cast<Path>(in.path),
            .flags = in.flags,
            .peer = in.peer,
            .world_peer = in.world_peer,
            .tag = in.tag,
            .bytes = in.bytes,
            .count = in.count,
            .datatype = in.datatype,
            .step = in.step,
            .handle = in.handle,
            .request = in.request,
            .peer_request = in.peer_request,
            .buffer = in.buffer};
}

Operation from_mqd(const mqs_pending_operation& in) {
    const bool any_source = in.desired_local_rank < 0;
    return {.state = in.status == mqs_st_complete  ? State::complete
                     : in.status == mqs_st_matched ? State::matched
                                                   : State::pending,
            .peer = any_source ? any : static_cast<int32_t>(in.desired_local_rank),
            .world_peer = any_source                   ? any
                          : in.desired_global_rank < 0 ? unknown
                                                       : static_cast<int32_t>(in.desired_global_rank),
            .tag = in.tag_wild != 0 ? any : static_cast<int32_t>(in.desired_tag),
            .bytes = in.desired_length < 0 ? unknown : in.desired_length,
            .buffer = in.buffer};
}

}  // namespace

Session::Session(const Plugin& plugin, Target& target, int32_t world_rank)
    : plugin_(plugin), image_{&target}, process_{&target, &image_, std::max<int>(world_rank, MQS_INVALID_PROCESS)} {
    try {
        check(plugin_.mqs_setup_image(&image_, &image_callbacks));
        char* message = nullptr;
        const int code = plugin_.mqs_image_has_queues(&image_, &message);
        check(code, message);
        check(plugin_.mqs_setup_process(&process_, &process_callbacks));
    } catch (const Error&) {
        destroy();
        throw;
    }
}

Session::~Session() {
    destroy();
}

void Session::destroy() {
    if (process_.info != nullptr)
        plugin_.mqs_destroy_process_info(process_.info);
    if (image_.info != nullptr)
        plugin_.mqs_destroy_image_info(image_.info);
}

std::string Session::explain(int code, const char* message) const {
    if (message == nullptr)
        message = code >= mqs_first_user_code ? plugin_.mqs_dll_error_string(code) : nullptr;
    std::string text = message != nullptr ? message : fmt::format("the plug-in failed with code {}", code);
    // The message is a printf format that may name the program. It is never used as one.
    if (const size_t name = text.find("%s"); name != std::string::npos)
        text.replace(name, 2, "the program");
    std::replace(text.begin(), text.end(), '\n', ' ');
    return plugin_.has_extension() ? text : printable(text);
}

void Session::check(int code, const char* message) const {
    if (code != mqs_ok)
        throw Error("{}", explain(code, message));
}

void Session::use_layout(const std::string& text) {
    check(plugin_.mqdump_use_layout(&process_, text.c_str(), mqdump_use_types));
}

void Session::use_only_layout(const std::string& text) {
    check(plugin_.mqdump_use_layout(&process_, text.c_str(), mqdump_ignore_types));
}

Transports Session::transports() {
    mqdump_view view{};
    check(plugin_.mqdump_get_view(&process_, &view));
    return {std::to_array(view.transports)};
}

LibraryFacts Session::library() {
    mqdump_library library{};
    check(plugin_.mqdump_get_library(&process_, &library));
    return {library.layout, library.identity, library.ucx_identity, library.from_types != 0, library.from_file != 0};
}

void Session::prepare() {
    if (has_queues_)
        return;
    char* message = nullptr;
    result_ = plugin_.mqs_process_has_queues(&process_, &message);
    has_queues_ = result_ == mqs_ok;
    problem_ = has_queues_ ? "" : explain(result_, message);
}

void Session::refresh() {
    prepare();
    if (!has_queues_)
        return;
    result_ = plugin_.mqs_update_communicator_list(&process_);
    problem_ = result_ == mqs_ok ? "" : explain(result_, nullptr);
    if (result_ == mqs_ok && !plugin_.has_extension())
        read_through_iterators();
}

void Session::fill(Rank& rank) {
    const bool ours = plugin_.has_extension();
    rank.by_other_plugin = !ours;
    rank.problem = problem_;
    rank.phase = result_ == mqs_ok                           ? Phase::running
                 : ours && result_ == mqdump_not_initialized ? Phase::before_init
                 : ours && result_ == mqdump_finalized       ? Phase::finalized
                                                             : Phase::unread;
    if (uint8_t inbox = 0; rank.phase == Phase::finalized && plugin_.mqdump_get_last_inbox != nullptr &&
                           plugin_.mqdump_get_last_inbox(&process_, &inbox) == mqs_ok)
        rank.inbox = static_cast<Inbox>(inbox);
    if (rank.phase != Phase::running)
        return;
    if (ours)
        return fill_from_view(rank);
    rank.communicators = std::move(iterated_.communicators);
    rank.operations = std::move(iterated_.operations);
}

void Session::fill_from_view(Rank& rank) {
    mqdump_view view{};
    check(plugin_.mqdump_get_view(&process_, &view));
    if (*view.damage != '\0')
        rank.problem = fmt::format("damaged or caught in mid-change: {}", view.damage);
    rank.family = &family_of(*process_.target);
    rank.job_name = view.job_name;
    rank.rank = view.world_rank;
    rank.world_size = view.world_size;
    rank.thread_level = view.thread_level;
    rank.claims = std::to_array(view.claims);
    const std::span communicators(view.communicators, view.communicator_count);
    if (std::ranges::any_of(communicators, [](const auto& comm) { return comm.incomplete != 0; }))
        for (const mqdump_transport& transport : view.transports)
            if (transport.why_incomplete != nullptr)
                rank.why_incomplete = transport.why_incomplete;
    rank.shared_memory = view.shared_memory != 0;
    rank.inbox = static_cast<Inbox>(view.inbox);
    rank.has_unlisted_requests = view.has_unlisted_requests != 0;
    rank.shows_arrivals = view.shows_arrivals != 0;
    rank.uses_tcp = view.uses_tcp != 0;
    rank.movement = view.movement;

    Groups groups;
    for (const mqdump_communicator& comm : communicators) {
        const auto group = groups.from(comm.group);
        rank.communicators.push_back(
            {.id = comm.id,
             .name = comm.name,
             .handle = comm.handle,
             .send_context = comm.send_context,
             .receive_context = comm.receive_context,
             .rank = comm.rank,
             .size = group ? group->size() : 0,
             .parent = comm.parent == MQDUMP_NO_PARENT ? std::nullopt : std::optional(comm.parent),
             .role = static_cast<Role>(comm.role),
             .incomplete = comm.incomplete,
             .group = group,
             .remote_group = groups.from(comm.remote_group)});
    }
    rank.operations.reserve(view.operation_count);
    for (const mqdump_operation& operation : std::span(view.operations, view.operation_count))
        rank.operations.push_back(from_view(operation));
    for (const mqdump_window& window : std::span(view.windows, view.window_count))
        rank.windows.push_back({window.handle, window.communicator, window.locks, from_view(window.exposed_to),
                                from_view(window.accessing)});
    for (const mqdump_group_object& group : std::span(view.groups, view.group_count))
        rank.groups.emplace(group.handle, from_view(group.members));
}

void Session::read_through_iterators() {
    iterated_ = {};
    if (plugin_.mqs_setup_communicator_iterator(&process_) != mqs_ok)
        return;
    mqs_communicator in{};
    while (iterated_.communicators.size() < most_entries && plugin_.mqs_get_communicator(&process_, &in) == mqs_ok) {
        Communicator comm{.id = in.unique_id,
                          .name = std::string(in.name, strnlen(in.name, sizeof in.name)),
                          .rank = static_cast<int32_t>(in.local_rank),
                          .size = static_cast<int32_t>(std::clamp<mqs_tword_t>(in.size, 0, most_ranks))};
        std::vector<int> members(static_cast<size_t>(comm.size));
        if (plugin_.mqs_get_comm_group != nullptr && comm.size > 0 && comm.size == in.size &&
            plugin_.mqs_get_comm_group(&process_, members.data()) == mqs_ok) {
            Group group;
            for (const int member : members)
                group.append(member < 0 || member >= most_ranks ? unknown : member);
            comm.group = std::make_shared<const Group>(std::move(group));
        }
        iterated_.communicators.push_back(std::move(comm));
        for (const Queue queue : {Queue::sends, Queue::receives, Queue::unexpected})
            read_queue(queue);
        if (plugin_.mqs_next_communicator(&process_) != mqs_ok)
            break;
    }
}

void Session::read_queue(Queue queue) {
    int code = plugin_.mqs_setup_operation_iterator(&process_, static_cast<int>(queue));
    while (code == mqs_ok && iterated_.operations.size() < most_entries) {
        mqs_pending_operation in{};
        if (code = plugin_.mqs_next_operation(&process_, &in); code != mqs_ok)
            break;
        Operation& operation = iterated_.operations.emplace_back(from_mqd(in));
        operation.communicator = static_cast<int32_t>(iterated_.communicators.size() - 1);
        operation.queue = queue;
    }
    if (code != mqs_end_of_list)
        iterated_.communicators.back().incomplete |= 1 << static_cast<int>(queue);
}

}  // namespace mqdump
