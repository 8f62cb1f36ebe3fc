// The HTML report: the files in page/, with the job's data inside them.

#include <ranges>
#include <set>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "page_source.hpp"
#include "records/call_kind.hpp"
#include "report/graph.hpp"
#include "report/matrix.hpp"
#include "report/position.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

using Json = nlohmann::json;

/// Names and places repeat in every rank, and are stored once.
class Strings {
public:
    size_t operator()(const std::string& text) {
        const auto [entry, is_new] = indices_.try_emplace(text, all.size());
        if (is_new)
            all.push_back(text);
        return entry->second;
    }

    std::vector<std::string> all;

private:
    std::map<std::string, size_t> indices_;
};

/// The tags of a collective's messages mean nothing to the program. data.js has this number too.
constexpr int32_t no_tag = -3;
constexpr size_t usual_history = 16;

std::string contents_of(const Operation& operation) {
    return operation.count >= 0 && !operation.datatype.empty() && !operation.is_collective()
               ? fmt::format("{} x {}", operation.count, printable(operation.datatype.text()))
               : "";
}

bool sees_everything(const Rank* rank) {
    return rank != nullptr && rank->phase != Phase::unread &&
           std::ranges::all_of(rank->communicators, [](const Communicator& comm) { return comm.incomplete == 0; });
}

/// The operations that a rank's blocked calls wait on.
std::set<const Operation*> awaited_operations(const Judgement& judgement, const Rank& rank) {
    std::set<const Operation*> awaited;
    for (const Wait& wait : judgement.waits.of(judgement.job.node_of(rank))) {
        const auto& handles = wait.call->arguments.requests;
        const std::set<MpiHandle> given(std::from_range, handles.value_or(std::vector<MpiHandle>()));
        // Of those with one envelope, a blocking call's own was posted last.
        std::map<std::tuple<Queue, const Communicator*, int32_t, int32_t>, const Operation*> latest;
        for (const Queue queue : {Queue::sends, Queue::receives})
            for (const Envelope& envelope : queue == Queue::sends ? wait.sends : wait.receives)
                if (!handles && !is_probe(*wait.call))
                    latest[{queue, envelope.comm, envelope.peer, envelope.tag}] = nullptr;
        for (const Operation& operation : rank.operations) {
            if (!operation.is_queued() || operation.queue == Queue::unexpected)
                continue;
            if (given.contains(operation.handle))
                awaited.insert(&operation);
            if (const auto found =
                    latest.find({operation.queue, &rank.communicator_of(operation), operation.peer, operation.tag});
                found != latest.end())
                found->second = &operation;
        }
        awaited.insert_range(std::views::values(latest));
    }
    return awaited;
}

/// data.js names the columns of these arrays.
Json ranks_and_operations(const Report& report) {
    const Job& job = report.job;
    Strings strings;
    Json ranks = Json::array();
    Json operations = Json::array();
    for (Node node = 0; node < job.size(); ++node) {
        const Rank* rank = job.at(node);
        ranks.push_back({rank_list(job, {node}), strings(rank != nullptr ? printable(rank->process.host) : ""),
                         rank != nullptr ? rank->process.pid : 0,
                         strings(position_text(position_of(report.diagnosis, node), " at ")),
                         sees_everything(rank) && report.filter.shows(node) ? 1 : 0});
        if (rank == nullptr || !report.filter.shows(node))
            continue;
        const std::set<const Operation*> awaited = awaited_operations(report.diagnosis, *rank);
        std::map<const Communicator*, size_t> names;
        for (const Operation& operation : rank->operations) {
            if (!report.filter.shows(*rank, operation))
                continue;
            const auto [name, is_new] = names.try_emplace(&rank->owner_of(operation));
            if (is_new)
                name->second = strings(name_of(*name->first));
            operations.push_back({node, name->second, strings(queue_name(operation)),
                                  operation.peer == any ? any : job.peer_node(*rank, operation).value_or(unknown),
                                  operation.is_collective() ? no_tag : operation.tag, operation.bytes,
                                  strings(contents_of(operation)), strings(remarks_on(operation)),
                                  awaited.contains(&operation) ? 1 : 0});
        }
    }
    return {{"ranks", std::move(ranks)}, {"operations", std::move(operations)}, {"strings", std::move(strings.all)}};
}

Json graph_json(const Report& report) {
    const Graph graph(report);
    Json json = {{"boxes", Json::array()}, {"arrows", Json::array()}, {"left_out", graph.arrows_left_out}};
    for (const auto& [label, is_culprit, nodes] : graph.boxes)
        json["boxes"].push_back(
            {{"label", label}, {"cause", is_culprit}, {"ranks", rank_list(report.job, nodes, SIZE_MAX)}});
    for (const auto& [from, to, label, is_message] : graph.arrows)
        json["arrows"].push_back({{"from", from}, {"to", to}, {"label", label}, {"message", is_message}});
    return json;
}

Json matrix_json(const Judgement& judgement) {
    const Matrix matrix(judgement);
    Json cells = Json::array();
    for (const auto& [place, cell] : matrix.cells)
        cells.push_back({place.first, place.second, cell.sent, cell.awaited, cell.is_absent ? 1 : 0});
    return {{"block", matrix.block}, {"cells", std::move(cells)}};
}

/// Only a terminal needs quotes and backslashes escaped.
void show_as_typed(Json& json) {
    if (json.is_structured())
        std::for_each(json.begin(), json.end(), show_as_typed);
    std::string* text = json.get_ptr<std::string*>();
    for (size_t at = 0; text != nullptr && (at = text->find('\\', at)) != std::string::npos; ++at)
        if ((*text)[at + 1] == '\\' || (*text)[at + 1] == '"')
            text->erase(at, 1);
}

Json page_data(const Report& report) {
    const Diagnosis& diagnosis = report.diagnosis;
    // A filter narrows only the operations. Without the other ranks, the waits would make no sense.
    Report whole{report.job, diagnosis, {}, report.style};
    if (whole.style.history == 0 &&
        std::ranges::any_of(report.job.ranks(), [](const Rank& rank) { return rank.record != nullptr; }))
        whole.style.history = usual_history;

    Json findings = Json::array();
    for (const Finding& finding : diagnosis.findings) {
        const Statement statement = describe(diagnosis, finding);
        findings.push_back(
            {{"headline", statement.headline}, {"details", statement.details}, {"ranks", finding.ranks}});
    }
    Json doubts = Json::array();
    for (const auto& [doubt, nodes] : diagnosis.unless)
        doubts.push_back(describe(report.job, doubt, nodes).headline);
    const auto [waits, waits_left_out] = position_rows(whole);
    Json data = ranks_and_operations(report);
    data.update({{"verdict", name_of(diagnosis.verdict)},
                 {"headline", render_headline(report)},
                 {"provenance", render_provenance(report.job)},
                 {"filter", printable(report.filter.as_options())},
                 {"findings", std::move(findings)},
                 {"doubts", std::move(doubts)},
                 {"notes", render_notes(diagnosis)},
                 {"graph", graph_json(whole)},
                 {"waits", waits},
                 {"waits_left_out", waits_left_out},
                 {"matrix", matrix_json(diagnosis)},
                 {"stacks", render_stacks(whole)},
                 {"history", whole.style.history > 0 ? render_history(whole) : ""}});
    show_as_typed(data);
    return data;
}

}  // namespace

std::string render_html(const Report& report) {
    // With no `<` in it, the data cannot end its script element.
    std::string data;
    for (const char c : page_data(report).dump(-1, ' ', true, Json::error_handler_t::replace))
        data += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
    std::string page(page_html);
    for (const auto& [slot, contents] :
         {std::pair<std::string_view, std::string_view>("/*SCRIPT*/", page_script), {"/*DATA*/", data}})
        page.replace(page.find(slot), slot.size(), contents);
    return page;
}

}  // namespace mqdump
