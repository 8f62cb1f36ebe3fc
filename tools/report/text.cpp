// The text report: the verdict and its causes first, then the tables.

#include <ranges>
#include <set>

#include "base/error.hpp"
#include "report/report.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

Colour colour_of(const Diagnosis& diagnosis) {
    return diagnosis.is_deadlock()                 ? Colour::red
           : diagnosis.verdict == Verdict::running ? Colour::green
                                                   : Colour::yellow;
}

std::string render_findings(const Report& report) {
    const std::span findings = report.diagnosis.findings;
    std::string text;
    for (const Finding& finding : findings) {
        // A cycle that follows from a near miss can be seen in the table of positions.
        if (finding.is_consequence && !report.style.unfolded)
            continue;
        const auto [kind, headline, details] = describe(report.diagnosis, finding);
        text += '\n' + (&finding == &findings.front() ? paint(headline, Colour::bold, report.style) : headline) + '\n';
        for (const std::string& detail : details)
            text += "  " + detail + '\n';
    }
    return text;
}

}  // namespace

std::string render_headline(const Report& report) {
    constexpr std::array openings = {"Deadlock in", "Likely deadlock in", "Waiting in", "No deadlock in",
                                     "No verdict on"};
    const Diagnosis& diagnosis = report.diagnosis;
    std::set<std::string> programs;
    std::set<std::string> scripts;
    std::set<std::string> interpreters;
    std::set<std::string> hosts;
    for (const Rank& rank : report.job.ranks()) {
        const Frame* script = script_of(rank);
        (script != nullptr ? scripts : programs)
            .insert(printable(script != nullptr ? point_of(*script).file : rank.process.program));
        interpreters.insert(script != nullptr ? printable(rank.process.program) : "");
        hosts.insert(rank.process.host);
    }
    // A rank whose script has ended has only the name of its interpreter.
    std::erase_if(programs, [&](const std::string& program) { return interpreters.contains(program); });
    programs.merge(scripts);
    programs.erase("");
    hosts.erase("");
    const auto total = static_cast<size_t>(report.job.size());
    std::string text = fmt::format(
        "{} {}: {}{}", openings[static_cast<size_t>(diagnosis.verdict)],
        programs.empty() || programs.size() > 3 ? "the job" : fmt::format("{}", fmt::join(programs, " and ")),
        report.job.ranks().size() < total ? fmt::format("{} of ", report.job.ranks().size()) : "",
        counted(total, "rank"));
    if (!hosts.empty())
        text += " on " + counted(hosts.size(), "host");
    if (diagnosis.verdict == Verdict::deadlock)
        text += fmt::format(", no progress in {:g} s", diagnosis.evidence.duration.count());
    if (diagnosis.verdict == Verdict::likely_deadlock)
        text += !diagnosis.evidence.was_watched()
                    ? ", from one look"
                    : fmt::format(", no progress seen in {:g} s", diagnosis.evidence.duration.count());
    if (diagnosis.verdict == Verdict::running)
        text += ", running";
    return text;
}

std::string render_provenance(const Job& job) {
    constexpr size_t most_hosts = 3;
    if (!job.provenance())
        return {};
    std::set<std::string> hosts;
    std::string library = printable(job.provenance()->library);
    for (const Rank& rank : job.ranks()) {
        if (!rank.process.host.empty() && hosts.size() <= most_hosts)
            hosts.insert(printable(rank.process.host));
        if (library.empty() && rank.family != nullptr)
            library = rank.family->name;
    }
    std::string text = "From a snapshot";
    if (job.provenance()->time != 0)
        text += " taken " + time_text(job.provenance()->time);
    if (!hosts.empty())
        text += fmt::format(" on {}{}", fmt::join(hosts | std::views::take(most_hosts), ", "),
                            hosts.size() > most_hosts ? " and others" : "");
    return text + (library.empty() ? "" : ", with " + library);
}

std::string render_verdict(const Report& report) {
    const Diagnosis& diagnosis = report.diagnosis;
    std::string text = paint(render_headline(report), colour_of(diagnosis), report.style) + '\n';
    if (const std::string provenance = render_provenance(report.job); !provenance.empty())
        text += provenance + '\n';
    text += render_findings(report);
    // The headline has told of one look.
    for (const auto& [doubt, nodes] : diagnosis.unless)
        if (doubt != Doubt::one_look)
            text += "Unless: " + describe(report.job, doubt, nodes).headline + '\n';
    return text;
}

std::string render_text(const Report& report) {
    std::string text = render_verdict(report) + '\n' + render_positions(report) + '\n' + render_queues(report);
    if (report.style.history > 0)
        text += '\n' + render_history(report);
    if (report.style.with_stacks)
        text += '\n' + render_stacks(report);
    const std::vector<std::string> notes = render_notes(report.diagnosis);
    if (!notes.empty())
        text += '\n';
    for (const std::string& note : notes)
        text += "Note: " + note + '\n';
    return text;
}

}  // namespace mqdump
