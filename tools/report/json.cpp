// The JSON report, whose schema users rely on: members may be added, and never renamed.

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "records/call_kind.hpp"
#include "records/rank_json.hpp"
#include "report/recorded.hpp"
#include "report/report.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

using Json = nlohmann::ordered_json;

constexpr int schema = 1;

/// As ASCII, so that no control character reaches a terminal. Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& json) {
    return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json or_null(int64_t value) {
    return value == unknown ? Json() : Json(value);
}

Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

Json frame_json(const Frame& frame) {
    Json json = {{"file", or_null(frame.file)},
                 {"line", frame.line > 0 ? Json(frame.line) : Json()},
                 {"function", or_null(frame.function)},
                 {"module", or_null(frame.module)},
                 {"offset", frame.offset}};
    for (const auto& [name, is_set] :
         {std::pair("user", frame.is_users), {"inlined", frame.is_inlined}, {"python", frame.is_python}})
        if (is_set)
            json[name] = true;
    if (frame.omitted > 0)
        json["omitted"] = frame.omitted;
    return json;
}

Json place_json(const Place& place) {
    Json lines = Json::array();
    for (const SourcePoint& point : place.points)
        if (point.line > 0)
            lines.push_back({{"file", point.file}, {"line", point.line}});
    Json circumstances = Json::array();
    for (const Circumstance& each : place.circumstances) {
        Json frames = Json::array();
        std::ranges::transform(each.frames, std::back_inserter(frames), frame_json);
        circumstances.push_back({{"kind", nlohmann::json(each.kind).get<std::string>()},
                                 {"name", or_null(each.name)},
                                 {"number", each.number != 0 ? Json(each.number) : Json()},
                                 {"frames", std::move(frames)}});
    }
    return {{"lines", std::move(lines)},
            {"routine", or_null(place.routine)},
            {"native_routine", or_null(place.native_routine)},
            {"circumstances", std::move(circumstances)}};
}

Json call_json(const Rank& rank, const Thread& thread, const Call& call) {
    Json json = {{"thread", thread.id}, {"name", or_null(call.name)}};
    json.update(frame_json(call.caller));
    const Arguments& arguments = call.arguments;
    if (const Communicator* comm = arguments.communicator ? rank.find_communicator(*arguments.communicator) : nullptr)
        json["communicator"] = comm->name;
    if (arguments.peer)
        json[has_root(call) ? "root" : "peer"] = has_root(call) ? *arguments.peer : as_wildcard(*arguments.peer);
    if (arguments.tag)
        json["tag"] = as_wildcard(*arguments.tag);
    return json;
}

Json history_json(const Rank& rank, const Style& style) {
    Json threads = Json::array();
    for (const RecordedThread& thread : rank.record->threads) {
        Json calls = Json::array();
        for (const RecordedCall& call : last_calls(thread, style)) {
            Json& json = calls.emplace_back(Json{{"name", call.signature().name}});
            json.update(frame_json(rank.record->places[call.place]));
            if (const RecordedScope* scope = rank.record->scope_with_id(call.scope))
                json["on"] = scope->name;
            for (const auto& [name, value] : {std::pair<const char*, int64_t>("peer", call.peer),
                                              {"tag", call.tag},
                                              {"source", call.source},
                                              {"receive_tag", call.receive_tag},
                                              {"count", call.count},
                                              {"bytes", call.bytes}})
                if (value != unknown)
                    json[name] = value;
            if (call.signature().has('o'))
                json["operator"] = operator_text(call.op);
            json["times"] = uint64_t{call.repeats} + 1;
            json["returned"] = !call.is_active();
        }
        threads.push_back({{"thread", thread.id}, {"calls", std::move(calls)}});
    }
    return threads;
}

/// Operations are by far the most numerous things in a report, so they are written out with no tree built first.
void append(std::string& out, const Rank& rank, const Operation& operation) {
    constexpr std::array queues = {"send", "receive", "unexpected"};
    constexpr std::array states = {"pending", "matched", "complete", "cancelled", "inactive", "pending"};
    constexpr std::pair<int, const char*> flags[] = {{mqdump_flag_synchronous, "synchronous"},
                                                     {mqdump_flag_persistent, "persistent"},
                                                     {mqdump_flag_partitioned, "partitioned"},
                                                     {mqdump_flag_probed, "probed"},
                                                     {mqdump_flag_maybe_collective, "maybe_collective"}};
    const auto to = std::back_inserter(out);
    const auto number = [](int64_t value) { return value == unknown ? std::string("null") : fmt::to_string(value); };
    const auto pointer = [](uint64_t value) {
        return value == 0 ? std::string("null") : fmt::format("\"{:#x}\"", value);
    };

    // A collective may travel on a communicator of the library's own, whose ranks mean nothing to the program.
    const Communicator& owner = rank.owner_of(operation);
    const bool is_own =
        &owner == &rank.communicator_of(operation) || operation.world_peer < 0 || owner.peers() == nullptr;
    const int32_t peer = is_own ? operation.peer : owner.peers()->rank_of(operation.world_peer).value_or(unknown);

    fmt::format_to(
        to,
        R"({}{{"peer":{},"world_peer":{},"tag":{},"bytes":{},"count":{},"datatype":{},"buffer":{},"request":{},"status":"{}")",
        out.empty() ? "" : ",", number(peer), number(operation.world_peer), number(operation.tag),
        number(operation.bytes), number(operation.count),
        operation.datatype.empty() ? "null" : to_text(operation.datatype.text()), pointer(operation.buffer),
        pointer(operation.request), states[static_cast<size_t>(operation.state)]);
    if (operation.peer_world != unknown)
        fmt::format_to(to, R"(,"peer_world":{})", operation.peer_world);
    if (!operation.is_queued())
        fmt::format_to(to, R"(,"queue":"{}")", queues[static_cast<size_t>(operation.queue)]);
    if (operation.is_collective())
        fmt::format_to(to, R"(,"name":{})", to_text(or_null(std::string(operation.step.text()))));
    for (const auto& [flag, name] : flags)
        if (operation.has(flag))
            fmt::format_to(to, R"(,"{}":true)", name);
    out += '}';
}

/// An object's text without its closing brace, so that more members can follow.
std::string opened(const Json& object) {
    std::string text = to_text(object);
    text.pop_back();
    return text;
}

class JsonWriter {
public:
    explicit JsonWriter(const Report& report) : report_(report), job_(report.job) {}

    std::string write() {
        const Diagnosis& diagnosis = report_.diagnosis;
        Json findings = Json::array();
        for (const Finding& finding : diagnosis.findings)
            findings.push_back(statement_json(describe(report_.diagnosis, finding), finding.ranks));
        Json unless = Json::array();
        for (const auto& [doubt, nodes] : diagnosis.unless)
            unless.push_back(statement_json(describe(job_, doubt, nodes), nodes));
        out_ = opened({{"schema", schema},
                       {"verdict", name_of(diagnosis.verdict)},
                       {"findings", findings},
                       {"unless", unless},
                       {"notes", render_notes(diagnosis)}});
        if (const auto& taken = job_.provenance(); taken && taken->time != 0)
            out_ += ",\"snapshot\":" + to_text({{"time", taken->time}, {"library", or_null(taken->library)}});
        out_ += ",\n\"ranks\":[";
        const char* separator = "\n";
        for (const Rank& rank : job_.ranks())
            if (report_.filter.shows(job_.node_of(rank))) {
                out_ += std::exchange(separator, ",\n");
                write_rank(rank);
            }
        out_ += "],\n\"groups\":[" + groups_ + "]}\n";
        return std::move(out_);
    }

private:
    Json statement_json(const Statement& statement, const std::vector<Node>& nodes) const {
        std::vector<int32_t> ranks;
        std::vector<int32_t> worlds;
        for (const Node node : nodes) {
            worlds.push_back(job_.world_and_rank(node).first);
            ranks.push_back(job_.world_and_rank(node).second);
        }
        const auto& [kind, headline, details] = statement;
        return {{"kind", kind},
                {"ranks", ranks},
                {"worlds", worlds},
                {"text", details.empty() ? headline : fmt::format("{}: {}", headline, fmt::join(details, "; "))}};
    }

    /// Each group is listed once, however many ranks have it.
    Json index_of(const std::shared_ptr<const Group>& group) {
        if (!group)
            return {};
        const std::string_view runs(reinterpret_cast<const char*>(group->runs().data()),
                                    group->runs().size() * sizeof(mqdump_run));
        auto known = by_address_.find(group.get());
        if (known == by_address_.end()) {
            const auto [entry, is_new] = by_contents_.try_emplace(runs, by_contents_.size());
            known = by_address_.emplace(group.get(), entry->second).first;
            if (is_new) {
                Json members = Json::array();
                for (int32_t rank = 0; rank < group->size(); ++rank)
                    members.push_back(or_null(group->at(rank)));
                groups_ += (groups_.empty() ? "" : ",") + to_text(members);
            }
        }
        return known->second;
    }

    void write_rank(const Rank& rank) {
        constexpr std::array states = {"unknown", "starting", "computing", "polling",    "stopped",
                                       "starved", "moving",   "blocked",   "finalizing", "gone"};
        const Node node = job_.node_of(rank);
        const Observation& observation = report_.diagnosis.evidence.of(node);
        Json json = {
            {"rank", rank.rank},
            {"world", rank.world},
            {"host", or_null(rank.process.host)},
            {"pid", rank.process.pid > 0 ? Json(rank.process.pid) : Json()},
            {"program", or_null(rank.process.program)},
            {"state", report_.diagnosis.is_stuck(node) ? "stuck"
                      : !observation.pollers.empty() && report_.diagnosis.waits.state_of(node) == RankState::blocked
                          ? "polling"
                          : states[static_cast<size_t>(report_.diagnosis.waits.state_of(node))]}};
        if (!rank.problem.empty())
            json[rank.communicators.empty() ? "error" : "warning"] = rank.problem;
        if (const Frame* script = script_of(rank))
            json["script"] = script->file;
        const Thread* main_thread = report_.diagnosis.thread_of(node);
        json["place"] = main_thread != nullptr ? place_json(report_.diagnosis.places.of(*main_thread)) : Json();
        Json calls = rank.threads.empty() ? Json() : Json::array();
        Json stacks = Json::array();
        for (const Thread& thread : rank.threads) {
            if (thread.call)
                calls.push_back(call_json(rank, thread, *thread.call));
            if (report_.style.with_stacks) {
                Json frames = Json::array();
                std::transform(thread.frames.begin(), thread.frames.end(), std::back_inserter(frames), frame_json);
                stacks.push_back({{"thread", thread.id},
                                  {"helper", thread.activity == Activity::helper},
                                  {"frames", std::move(frames)}});
            }
        }
        json["calls"] = std::move(calls);
        for (const Poller& poller : observation.pollers)
            for (Call poll : poller.polls) {
                poll.caller = poller.thread.call.value_or(Call()).caller;
                json["polls"].push_back(call_json(rank, poller.thread, poll));
            }
        if (report_.style.with_stacks)
            json["stacks"] = std::move(stacks);
        if (report_.style.history > 0)
            json["history"] = rank.record ? history_json(rank, report_.style) : Json();
        out_ += opened(json) + ",\"communicators\":";
        if (rank.communicators.empty() && rank.phase != Phase::running)
            out_ += "null";
        else
            write_communicators(rank);
        out_ += '}';
    }

    enum List { sends, receives, unexpected, collective, completed, inactive, list_count };

    static List list_for(const Operation& operation) {
        return operation.is_collective()            ? collective
               : operation.is_unfinished()          ? static_cast<List>(operation.queue)
               : operation.state == State::inactive ? inactive
                                                    : completed;
    }

    void write_communicators(const Rank& rank) {
        std::vector<std::array<std::string, list_count>> lists(rank.communicators.size());
        // With some transports, a finished request does not say which communicator it was for.
        std::string unplaced;
        for (const Operation& operation : rank.operations) {
            const Communicator& owner = rank.owner_of(operation);
            if (!report_.filter.shows(rank, operation) || (operation.is_collective() && !operation.is_unfinished()))
                continue;
            append(owner.role == Role::orphan && !operation.is_unfinished()
                       ? unplaced
                       : lists[static_cast<size_t>(&owner - rank.communicators.data())][list_for(operation)],
                   rank, operation);
        }
        out_ += '[';
        const char* separator = "\n ";
        for (size_t i = 0; i < lists.size(); ++i) {
            const Communicator& comm = rank.communicators[i];
            const bool is_empty =
                std::all_of(lists[i].begin(), lists[i].end(), [](const std::string& list) { return list.empty(); });
            if (report_.filter.shows(comm) && (comm.role == Role::user || !is_empty)) {
                out_ += std::exchange(separator, ",\n ");
                write_communicator(comm, lists[i]);
            }
        }
        out_ += "],\"completed\":[" + unplaced + ']';
    }

    void write_communicator(const Communicator& comm, const std::array<std::string, list_count>& lists) {
        constexpr std::array names = {"sends", "receives", "unexpected", "collective", "completed", "inactive"};
        const bool is_real = comm.role != Role::orphan;
        Json json = {{"name", comm.name},
                     {"size", is_real ? Json(comm.size) : Json()},
                     {"rank", or_null(comm.rank)},
                     {"id", is_real ? Json(comm.id) : Json()},
                     {"group", index_of(comm.group)}};
        if (comm.remote_group) {
            json["remote_size"] = comm.remote_group->size();
            json["remote_group"] = index_of(comm.remote_group);
        }
        out_ += opened(json);
        // A queue that may hold more than was seen is unknown. What was seen of it goes under `partial`.
        std::string partial;
        for (size_t list = 0; list < names.size(); ++list) {
            const bool is_whole = list >= collective || comm.sees_all(static_cast<Queue>(list));
            const std::string member = fmt::format("\"{}\":[{}]", names[list], lists[list]);
            out_ += is_whole ? ',' + member : fmt::format(",\"{}\":null", names[list]);
            if (!is_whole)
                partial += (partial.empty() ? "" : ",") + member;
        }
        out_ += partial.empty() ? "}" : ",\"partial\":{" + partial + "}}";
    }

    const Report& report_;
    const Job& job_;
    std::string out_;
    std::string groups_;
    std::map<const Group*, size_t> by_address_;
    std::map<std::string_view, size_t> by_contents_;
};

}  // namespace

std::string render_json(const Report& report) {
    return JsonWriter(report).write();
}

}  // namespace mqdump
