// The words for each kind of note.

#include "base/error.hpp"
#include "report/recorded.hpp"
#include "report/statements.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

constexpr size_t most_notes = 12;

struct NoteWriter {
    std::string operator()(NotGiven /*note*/) const {
        return "not read; give the launcher's pid, or every rank's file, to see the whole job";
    }
    std::string operator()(NotReached /*note*/) const { return "not read"; }
    std::string operator()(const ReadFailure& note) const { return printable_message(note.problem); }
    std::string operator()(const OnlyStacks& note) const {
        return "only calls and stacks are shown, and no queues: " + printable_message(note.problem);
    }
    std::string operator()(ForeignPlugin /*note*/) const {
        return "read by another plug-in, whose answers are shown as given and not diagnosed";
    }
    std::string operator()(const HiddenQueues& note) const {
        return note.reason.empty() ? "some queues cannot be seen in full; 'mqdump doctor' says why"
                                   : printable_message(note.reason);
    }
    std::string operator()(const UnknownPython& note) const {
        return fmt::format("this build of Python {} is not known, so only native frames are shown",
                           printable(note.version));
    }
    std::string operator()(const GapInRecord& note) const {
        return fmt::format("the record may lack calls, and proves nothing: {}", gap_text(note.gap));
    }
    std::string operator()(QueuesFromRecords /*note*/) const {
        return "the queues are hidden, and those shown follow from the record of calls";
    }
    std::string operator()(const OpaqueWait& note) const {
        return fmt::format("what {} waits for here cannot be seen", call_text(note.call));
    }
};

}  // namespace

std::vector<std::string> render_notes(const Diagnosis& diagnosis) {
    const Job& job = diagnosis.job;
    std::multimap<std::string, const std::vector<Node>*> alphabetical;
    for (const auto& [note, nodes] : diagnosis.notes)
        alphabetical.emplace(std::visit(NoteWriter(), note), &nodes);

    std::vector<std::string> lines;
    std::ranges::transform(job.problems(), std::back_inserter(lines), printable_message);
    for (const auto& [text, nodes] : alphabetical)
        lines.push_back(fmt::format("{}: {}", rank_phrase(job, *nodes), text));
    if (const size_t count = lines.size(); count > most_notes) {
        lines.resize(most_notes);
        lines.push_back(fmt::format("and {} more problems", count - most_notes));
    }
    return lines;
}

}  // namespace mqdump
