// The C++ half of the gdb bridge. mqdump.py answers questions about inferiors; everything else is done here, by the
// same code as in the command.

#include <CLI/CLI.hpp>

#include "base/error.hpp"
#include "gdb/inferior.hpp"
#include "report/filter_options.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

using Depth = Inferior::Depth;

enum class Scope : uint8_t { selected_inferior, every_inferior };

struct Request {
    Filter filter;
    std::string format = "text";
    bool unfolded = false;
    bool all_ranks = false;
    bool with_stacks = false;
    size_t history = 0;
};

Request parse(const std::string& command, std::vector<std::string> words) {
    Request request;
    CLI::App app;
    app.set_help_flag();
    add_filter_options(app, request.filter, request.unfolded);
    app.add_flag("--all-ranks", request.all_ranks);
    if (command == "queues" || command == "why") {
        app.add_option("--format", request.format)->check(CLI::IsMember({"text", "json", "dot"}));
        app.add_flag("--stacks", request.with_stacks);
    }
    if (command == "why")
        add_history_option(app, request.history);
    try {
        std::reverse(words.begin(), words.end());
        app.parse(words);
    } catch (const CLI::ParseError& error) {
        throw Error("{}; see 'help mpi {}'", printable(error.what()), command);
    }
    request.all_ranks |= !request.filter.ranks.empty() || command == "why" || command == "bt";
    return request;
}

class Bridge {
public:
    /// The script may be sourced again, which makes new callbacks.
    void use(const Debugger& debugger) { debugger_ = debugger; }

    nlohmann::json run(const std::string& command, const std::vector<std::string>& words) {
        if (command == "forget") {
            inferiors_.clear();
            return {};
        }
        if (command == "depth")
            return queue_depth(words);
        if (command == "ranks")
            return rank_names();
        if (command == "communicators")
            return communicator_names();
        if (command == "rank")
            return inferior_of(words);

        const Request request = parse(command, words);
        const bool needs_stacks =
            command != "comms" && (command != "queues" || request.format != "text" || request.with_stacks);
        const Job job = look(request.all_ranks ? Scope::every_inferior : Scope::selected_inferior,
                             command == "why" ? Depth::arguments
                             : needs_stacks   ? Depth::stacks
                                              : Depth::queues);
        if (command != "bt")
            job.require_readable();
        const Diagnosis diagnosis(job);
        Report report{job,
                      diagnosis,
                      request.filter,
                      {.unfolded = request.unfolded, .with_stacks = request.with_stacks, .history = request.history}};
        report.filter.bind(job);
        return request.format == "json"  ? render_json(report)
               : request.format == "dot" ? render_dot(report)
               : command == "why"        ? render_text(report)
               : command == "bt"         ? render_stacks(report)
               : command == "comms"
                   ? render_communicators(report)
                   : render_queues(report) + (request.with_stacks ? render_stacks(report) : "") + notes_on(job);
    }

private:
    static std::string notes_on(const Job& job) {
        std::string text;
        for (const Rank& rank : job.ranks())
            if (const bool is_blind =
                    !std::ranges::all_of(rank.communicators, [](const auto& comm) { return comm.incomplete == 0; });
                is_blind || !rank.problem.empty())
                text += fmt::format("Note: {}: {}\n", rank_phrase(job, job.node_of(rank)),
                                    rank.problem.empty() ? "some queues cannot be seen in full" : rank.problem);
        return text;
    }

    Job look(Scope scope, Depth depth = Depth::queues) {
        std::vector<Rank> ranks;
        for (const auto& entry : debugger_.ask({{"what", "inferiors"}, {"all", scope == Scope::every_inferior}})) {
            auto& inferior = inferiors_[{entry.at("number"), entry.at("pid")}];
            if (!inferior)
                inferior = std::make_unique<Inferior>(debugger_, plugin_, entry);
            ranks.push_back(inferior->look(depth));
        }
        if (ranks.empty())
            throw Error("there is no process; use 'run', 'core-file' or 'mpi attach PID' first");
        return Job(std::move(ranks));
    }

    int64_t queue_depth(const std::vector<std::string>& words) {
        constexpr std::array<std::string_view, 3> names = {"sends", "receives", "unexpected"};
        const auto* name = words.empty() ? names.end() : std::ranges::find(names, words.front());
        if (name == names.end() || words.size() > 2)
            throw Error(R"(give "sends", "receives" or "unexpected", and perhaps a communicator's name)");
        const auto queue = static_cast<Queue>(name - names.begin());
        const auto is_chosen = [&](const Communicator& comm) { return words.size() == 1 || comm.name == words[1]; };

        const Job job = look(Scope::selected_inferior);
        // A breakpoint may well be hit before MPI_Init, or before the communicator is made.
        if (job.ranks().empty() || job.ranks().front().phase == Phase::unread)
            job.require_readable();
        const Rank& rank = job.ranks().front();
        if (std::ranges::any_of(rank.communicators,
                                [&](const Communicator& comm) { return is_chosen(comm) && !comm.sees_all(queue); }))
            throw Error("that queue cannot be seen in full here; 'mpi queues' shows what can");
        return std::ranges::count_if(rank.operations, [&](const Operation& operation) {
            return operation.queue == queue && operation.is_queued() && is_chosen(rank.communicator_of(operation));
        });
    }

    // These two are for completion, with one name on each line.
    std::string rank_names() {
        const Job job = look(Scope::every_inferior);
        std::string lines;
        for (const Rank& rank : job.ranks())
            lines += rank_list(job, {job.node_of(rank)}) + '\n';
        return lines;
    }

    std::string communicator_names() {
        const Job job = look(Scope::selected_inferior);
        std::string lines;
        for (const Rank& rank : job.ranks())
            for (const Communicator& comm : rank.communicators)
                if (comm.role == Role::user && !comm.name.empty())
                    lines += name_of(comm) + '\n';
        return lines;
    }

    int32_t inferior_of(const std::vector<std::string>& words) {
        const Job job = look(Scope::every_inferior);
        // Before MPI_Init, only a launcher can have given a process a rank.
        if (std::ranges::all_of(job.ranks(), [](const Rank& rank) { return rank.process.launcher_rank == unknown; }))
            job.require_readable();
        std::vector<Node> nodes;
        for (const Rank& rank : job.ranks()) {
            nodes.push_back(job.node_of(rank));
            if (words.size() == 1 && rank_list(job, {nodes.back()}) == words.front())
                for (const auto& [key, inferior] : inferiors_)
                    if (inferior->name() == rank.source)
                        return key.first;
        }
        throw Error("give one rank that gdb is attached to; it has {}", rank_phrase(job, nodes));
    }

    Debugger debugger_{};
    Plugin plugin_{Plugin::own_path()};
    std::map<std::pair<int32_t, int32_t>, std::unique_ptr<Inferior>> inferiors_;
};

}  // namespace
}  // namespace mqdump

/// Takes {"command", "words"} and returns {"result"} or {"error"}, both as JSON. The answer lasts until the next call.
extern "C" [[gnu::visibility("default")]] const char* mqdump_gdb_run(mqdump::Debugger::Read read,
                                                                     mqdump::Debugger::Ask ask, const char* request) {
    // Never destroyed: when gdb exits, Python has gone first.
    static mqdump::Bridge* bridge = nullptr;
    static std::string answer;
    nlohmann::json reply;
    try {
        if (bridge == nullptr)
            bridge = new mqdump::Bridge;
        bridge->use({read, ask});
        const auto json = nlohmann::json::parse(request);
        reply["result"] = bridge->run(json.at("command"), json.at("words"));
    } catch (const std::exception& error) {
        reply = {{"error", mqdump::printable_message(error.what())}};
    }
    answer = mqdump::to_text(reply);
    return answer.c_str();
}
