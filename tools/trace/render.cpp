#include "trace/render.hpp"

#include <ranges>

#include "base/error.hpp"
#include "records/rank_json.hpp"
#include "report/places.hpp"
#include "report/recorded.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"
#include "trace/writer.hpp"

namespace mqdump::trace {
namespace {

bool has_several_jobs(const Trace& trace) {
    return trace.processes.back().job > 0;
}

/// As reports number the ranks of several worlds.
std::string rank_text(const Process& process) {
    return process.job > 0 ? fmt::format("{}:{}", process.job, process.head.rank) : std::to_string(process.head.rank);
}

/// What the trace lacks.
std::vector<std::string> notes_on(const Trace& trace) {
    std::vector<std::string> notes = trace.problems;
    for (const auto job :
         trace.processes | std::views::chunk_by([](const Process& a, const Process& b) { return a.job == b.job; })) {
        const std::string of_job = has_several_jobs(trace) ? fmt::format(" of job {}", job.front().job) : "";
        std::vector<int32_t> cut;
        uint64_t dropped = 0;
        std::map<record::Gap, std::vector<int32_t>> gaps;
        for (const Process& process : job) {
            dropped += process.head.dropped;
            if (process.head.dropped > 0)
                cut.push_back(process.head.rank);
            if (process.head.gap != record::Gap::none)
                gaps[process.head.gap].push_back(process.head.rank);
        }
        const auto who = [&](const std::vector<int32_t>& ranks) {
            return fmt::format("{} {}{}", ranks.size() == 1 ? "rank" : "ranks", ranges(ranks), of_job);
        };
        if (const int64_t size = job.front().head.world_size; std::ranges::ssize(job) < size)
            notes.push_back(fmt::format(
                "{} of the {} ranks{} left no part; every host must have the recorder, and see the trace's folder",
                size - std::ranges::ssize(job), size, of_job));
        if (!cut.empty())
            notes.push_back(
                fmt::format("the last {} of {} were dropped, since --trace-limit was reached or the disk was full",
                            counted(dropped, "call"), who(cut)));
        for (const auto& [gap, ranks] : gaps)
            notes.push_back(fmt::format("calls of {} may be missing: {}", who(ranks), gap_text(gap)));
    }
    std::vector<bool> has_arrow(trace.calls.size());
    for (const Arrow& arrow : trace.arrows)
        has_arrow[arrow.from] = true;
    const auto lacks_arrow = [&](const auto& entry) {
        const record::Signature& send = record::signature_of(std::get<0>(entry).function);
        return (send.kind == record::Kind::send || send.kind == record::Kind::send_receive) && !send.has('z') &&
               std::get<0>(entry).peer >= 0 && !std::get<1>(entry);
    };
    if (const auto count = std::ranges::count_if(std::views::zip(trace.calls, has_arrow), lacks_arrow); count > 0)
        notes.push_back(fmt::format("no receive is known for {}: none finished, or the recorder could not follow it",
                                    counted(static_cast<size_t>(count), "message")));
    return notes;
}

/// The words for places and scopes, each worked out once, and passed through `quote`.
class Names {
public:
    Names(const Trace& trace, std::string (*quote)(const std::string&)) : trace_(trace), unnamed_(quote("(unnamed)")) {
        for (const Frame& frame : trace.places)
            places_.push_back(quote(point_text(point_of(frame))));
        for (const auto& [key, name] : trace.scope_names)
            scopes_[key] = quote(printable(name));
    }

    const std::string& place(const Call& call) const { return places_[call.place]; }
    /// Empty if it has none.
    std::string_view scope(const Call& call) const {
        const auto found = scopes_.find({trace_.tracks[call.track].process, call.scope});
        return call.scope == 0 ? std::string_view() : found != scopes_.end() ? found->second : unnamed_;
    }

private:
    const Trace& trace_;
    std::string unnamed_;
    std::vector<std::string> places_;
    std::map<std::pair<uint32_t, uint64_t>, std::string> scopes_;
};

std::string as_it_is(const std::string& text) {
    return text;
}

std::string as_json(const std::string& text) {
    return to_text(text);
}

/// Calls `each` with the name of each number that the call has, and its value.
void for_each_number(const Call& call, auto each) {
    if (call.peer != unknown)
        each(record::signature_of(call.function).is_collective() ? "root" : "peer", call.peer);
    if (call.tag != unknown)
        each("tag", call.tag);
    if (call.bytes != unknown)
        each("bytes", call.bytes);
    if (call.times > 1)
        each("times", static_cast<int64_t>(call.times));
}

std::string operator_of(const Call& call) {
    return record::signature_of(call.function).has('o') ? operator_text(call.op) : "";
}

std::string duration_text(int64_t nanoseconds) {
    const double seconds = static_cast<double>(nanoseconds) / 1e9;
    return seconds >= 1 ? fmt::format("{:.2f} s", seconds) : fmt::format("{:.3f} ms", 1e3 * seconds);
}

}  // namespace

void render_timeline(const Trace& trace, const Sink& sink) {
    const Names names(trace, as_json);
    Writer out(sink);
    const auto open_event = [&](std::string_view phase, const Call& call, int64_t time) {
        out.write(",\n{\"ph\":\"", phase, R"(","pid":)", trace.tracks[call.track].process + 1, R"(,"tid":)",
                  call.track + 1, R"(,"ts":)", InMicroseconds(time));
    };

    const std::vector<std::string> notes = notes_on(trace);
    out.write(R"({"displayTimeUnit":"ns","otherData":{"notes":)", to_text(notes), R"(},"traceEvents":[)");
    for (const auto [index, process] : std::views::enumerate(trace.processes))
        out.write(
            index > 0 ? ",\n" : "\n", R"({"ph":"M","pid":)", index + 1, R"(,"name":"process_name","args":{"name":)",
            to_text(fmt::format("rank {} on {}", rank_text(process), printable(trace.hosts[process.host]))), "}}");
    for (const auto [index, track] : std::views::enumerate(trace.tracks))
        out.write(",\n", R"({"ph":"M","pid":)", track.process + 1, R"(,"tid":)", index + 1,
                  R"(,"name":"thread_name","args":{"name":"thread )", track.thread, "\"}}");
    for (const std::string& note : notes)
        out.write(",\n", R"({"ph":"i","s":"g","pid":1,"tid":1,"ts":0,"name":)", to_text(note), "}");
    for (const Call& call : trace.calls) {
        open_event("X", call, call.start);
        out.write(R"(,"dur":)", InMicroseconds(call.end - call.start), R"(,"name":")",
                  record::signature_of(call.function).name, R"(","args":{"at":)", names.place(call));
        if (call.scope != 0)
            out.write(R"(,"on":)", names.scope(call));
        for_each_number(call, [&](std::string_view name, int64_t value) { out.write(",\"", name, "\":", value); });
        if (const std::string op = operator_of(call); !op.empty())
            out.write(R"(,"operator":")", op, "\"");
        out.write(call.has_returned ? "}}" : R"(,"returned":false}})");
    }
    // Each end binds to the slice that encloses it.
    for (const auto [id, arrow] : std::views::enumerate(trace.arrows)) {
        open_event("s", trace.calls[arrow.from], trace.calls[arrow.from].start);
        out.write(R"(,"id":)", id, R"(,"cat":"mpi","name":"message"})");
        open_event("f", trace.calls[arrow.to], trace.calls[arrow.to].end - 1);
        out.write(R"(,"id":)", id, R"(,"cat":"mpi","name":"message","bp":"e"})");
    }
    out.write("\n]}\n");
    out.flush();
}

void render_text(const Trace& trace, const Sink& sink) {
    const Names names(trace, as_it_is);
    Writer out(sink);
    for (const std::string& note : notes_on(trace))
        out.write("# ", note, "\n");
    int thread = 0;
    for (const auto [index, track] : std::views::enumerate(trace.tracks)) {
        thread = index > 0 && trace.tracks[static_cast<size_t>(index - 1)].process == track.process ? thread + 1 : 1;
        const std::string rank = rank_text(trace.processes[track.process]);
        for (const CallIndex each : track.calls) {
            const Call& call = trace.calls[each];
            out.write(InSeconds(call.start), "\t");
            call.has_returned ? out.write(InSeconds(call.end - call.start)) : out.write("never");
            out.write("\t", rank, "\t", thread, "\t", record::signature_of(call.function).name, "\t", names.place(call),
                      "\t", names.scope(call), "\t");
            std::string_view separator;
            for_each_number(call, [&](std::string_view name, int64_t value) {
                out.write(std::exchange(separator, " "), name, "=");
                value < 0 ? out.write(argument_text(static_cast<int32_t>(value))) : out.write(value);
            });
            if (const std::string op = operator_of(call); !op.empty())
                out.write(separator, "operator=", op);
            out.write("\n");
        }
    }
    out.flush();
}

std::string render_summary(const Trace& trace, const Style& style) {
    constexpr size_t most_rows = 12;
    struct Sum {
        uint64_t calls = 0;
        int64_t bytes = unknown;
        int64_t time = 0;
        int64_t late = 0;

        void add(const Sum& other) {
            calls += other.calls;
            bytes = other.bytes >= 0 ? std::max<int64_t>(bytes, 0) + other.bytes : bytes;
            time += other.time;
            late += other.late;
        }
    };
    std::map<std::pair<uint32_t, record::Function>, Sum> by_place;
    int64_t end = 0;
    for (const Call& call : trace.calls) {
        by_place[{call.place, call.function}].add({call.times, call.bytes, call.end - call.start, call.late});
        end = std::max(end, call.end);
    }
    // A call from a callback lies within another.
    int64_t time_in_mpi = 0;
    for (const Track& track : trace.tracks)
        for (int64_t covered = 0; const CallIndex each : track.calls) {
            const Call& call = trace.calls[each];
            time_in_mpi += std::max(call.end, covered) - std::max(call.start, covered);
            covered = std::max(call.end, covered);
        }
    std::map<std::pair<std::string, std::string>, Sum> by_line;
    Sum all;
    for (const auto& [key, sum] : by_place) {
        by_line[{std::string(record::signature_of(key.second).name), point_text(point_of(trace.places[key.first]))}]
            .add(sum);
        all.add(sum);
    }
    std::vector<std::pair<std::pair<std::string, std::string>, Sum>> lines(by_line.begin(), by_line.end());
    std::ranges::stable_sort(lines, std::greater(), [](const auto& line) { return line.second.time; });
    if (lines.size() > most_rows + 1 && !style.unfolded) {
        for (const auto& line : std::span(lines).subspan(most_rows + 1))
            lines[most_rows].second.add(line.second);
        lines[most_rows].first = {fmt::format("({} more)", lines.size() - most_rows), ""};
        lines.resize(most_rows + 1);
    }

    std::vector<Row> rows = {{"Call", "At", "Calls", "Bytes", "Time", "Waiting for a late rank"}};
    for (const auto& [key, sum] : lines)
        rows.push_back({key.first, key.second, std::to_string(sum.calls), sum.bytes >= 0 ? size_text(sum.bytes) : "",
                        duration_text(sum.time),
                        sum.late > 0
                            ? fmt::format("{} ({:.0f}%)", duration_text(sum.late),
                                          100.0 * static_cast<double>(sum.late) / static_cast<double>(sum.time))
                            : ""});
    std::string text =
        fmt::format("Traced {} and {} of {} over {}. Summed over ranks, MPI took {}.\n\n{}", counted(all.calls, "call"),
                    counted(trace.arrows.size(), "message"), counted(trace.processes.size(), "rank"),
                    duration_text(end), duration_text(time_in_mpi), render_table(rows, style));
    for (const std::string& note : notes_on(trace))
        text += "Note: " + note + '\n';
    return text;
}

}  // namespace mqdump::trace
