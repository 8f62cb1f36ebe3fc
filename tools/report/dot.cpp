// The graph, for Graphviz.

#include <ranges>

#include "base/error.hpp"
#include "report/graph.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

/// Graphviz reads backslashes and character entities in labels.
std::string as_label(std::string_view text) {
    std::string out = "\"";
    for (const char c : text)
        out += c == '\n' ? "\\n" : c == '"' ? "\\\"" : c == '\\' ? "\\\\" : c == '&' ? "&amp;" : std::string(1, c);
    return out + '"';
}

}  // namespace

std::string render_dot(const Report& report) {
    const Graph graph(report);
    const Diagnosis& diagnosis = report.diagnosis;
    std::string text =
        fmt::format("digraph mqdump {{\n  label={};\n  labelloc=t;\n  fontname=Helvetica;\n  rankdir=LR;\n"
                    "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#f3f4f6\", color=\"#6b7280\", "
                    "fontname=Helvetica, fontsize=11, margin=\"0.15,0.07\"];\n"
                    "  edge [fontname=Helvetica, fontsize=10, color=\"#374151\"];\n",
                    as_label(diagnosis.findings.empty() ? render_headline(report)
                                                        : describe(diagnosis, diagnosis.findings[0]).headline));
    for (const auto& [number, box] : std::views::enumerate(graph.boxes))
        text +=
            fmt::format("  box{0} [label={1}, id=box{0}{2}];\n", number, as_label(box.label),
                        box.is_culprit ? R"(, class="cause", fillcolor="#fee2e2", color="#b91c1c", penwidth=2)" : "");
    for (const auto& [from, to, label, is_message] : graph.arrows)
        text += fmt::format("  box{} -> box{} [label={}{}];\n", from, to, as_label(label),
                            is_message                     ? R"(, style=dashed, color="#2563eb", fontcolor="#2563eb")"
                            : graph.boxes[from].is_culprit ? R"(, color="#b91c1c", fontcolor="#b91c1c", penwidth=2)"
                                                           : "");
    if (graph.arrows_left_out > 0)
        text += fmt::format("  more [shape=plain, style=\"\", label=\"{} not drawn;\\n--ranks narrows the graph\"];\n",
                            counted(graph.arrows_left_out, "arrow"));
    return text + "}\n";
}

}  // namespace mqdump
