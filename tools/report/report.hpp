// The formats of a report. All of them render the same records and diagnosis.
#pragma once

#include "report/filter.hpp"
#include "report/statements.hpp"
#include "report/table.hpp"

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
std::string render_html(const Report& report);

// Parts of the text report.
std::string render_headline(const Report& report);
/// When, where and on which MPI; empty unless the job is from a snapshot.
std::string render_provenance(const Job& job);
/// The headline, the findings and the doubts.
std::string render_verdict(const Report& report);
/// The rows, the heading first, and how many are left out.
std::pair<std::vector<Row>, size_t> position_rows(const Report& report);
std::string render_positions(const Report& report);
std::string render_queues(const Report& report);
std::string render_stacks(const Report& report);
std::string render_history(const Report& report);
std::string render_communicators(const Report& report);

}  // namespace mqdump
