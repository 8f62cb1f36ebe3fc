// The formats of a report. All of them render the same records and diagnosis.
#pragma once

#include "report/filter.hpp"
#include "report/statements.hpp"
#include "report/style.hpp"

namespace mqdump {

struct Report {
    const Job& job;
    const Diagnosis& diagnosis;
    Filter filter{};
    Style style{};
};

std::string render_text(const Report& report);
std::string render_json(const Report& report);
std::string render_dot(const Report& report);
/// For each node, the N of the graph's "boxN" that holds it; none if the filter leaves it out.
std::vector<std::optional<size_t>> boxes_of(const Report& report);
/// `picture` is the graph as SVG, or a sentence on why there is none.
std::string render_html(const Report& report, std::string_view picture);

// Parts of the text report.
std::string render_headline(const Report& report);
std::string render_positions(const Report& report);
std::string render_queues(const Report& report);
std::string render_stacks(const Report& report);
std::string render_history(const Report& report);
std::string render_communicators(const Report& report);

}  // namespace mqdump
