#include "trace/trace.hpp"

#include <chrono>
#include <cstring>
#include <ranges>
#include <set>

#include "base/error.hpp"
#include "elf/binary.hpp"
#include "mqdump/group.hpp"

namespace mqdump::trace {
namespace {

using Type = Event::Type;

/// Times beyond this are damage, and would overflow.
constexpr uint64_t latest_time = uint64_t{1} << 61;

struct Part {
    fs::path path;
    Head head;
    size_t most_calls = 0;
};

std::vector<Part> list_parts(const fs::path& folder, std::vector<std::string>& problems) {
    std::vector<Part> parts;
    std::error_code failure;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
        Part part{entry.path(), {}};
        const File file = File::try_open(part.path);
        const Head& head = part.head;
        constexpr uint64_t largest_reserve = 1 << 30;
        part.most_calls = std::min(file.size(), largest_reserve) / sizeof(Event);
        if (file && file.read_at(0, std::as_writable_bytes(std::span(&part.head, 1))) &&
            head.magic == Head::expected_magic && head.rank >= 0 && head.rank < head.world_size &&
            head.world_size <= most_ranks && head.start < latest_time && head.epoch >= 0 &&
            static_cast<uint64_t>(head.epoch) < 2 * latest_time)
            parts.push_back(std::move(part));
        else
            problems.push_back(
                fmt::format("{} is no part that this release can read", printable(part.path.filename().native())));
    }
    if (failure)
        throw Error("cannot read {}: {}", printable(folder.native()), failure.message());
    if (parts.empty())
        throw Error("{} holds no part of a trace", printable(folder.native()));
    return parts;
}

class Merger {
public:
    explicit Merger(Trace& trace) : trace_(trace) {}

    void add(const Part& part, uint32_t job) {
        const std::string host(part.head.host, strnlen(part.head.host, sizeof part.head.host));
        const auto [entry, is_new] = hosts_.try_emplace(host, trace_.hosts.size(), part.head.epoch);
        if (is_new)
            trace_.hosts.push_back(host);
        trace_.processes.push_back({job, entry->second.first, part.head});
        if (part.head.gap != record::Gap::none)
            lost_counts_.emplace(job, 0, part.head.rank);
        epoch_ = entry->second.second;
        written_ = fs::last_write_time(part.path);
        modules_.clear();
        places_by_address_.clear();
        tracks_.clear();

        const File file = File::open(part.path);
        std::vector<Event> block(events_per_block);
        for (uint64_t at = block_size; file.read_at(at, std::as_writable_bytes(std::span(block))); at += block_size)
            if (block.front().type == Type::thread)
                add(block);
    }

    /// The messages of one envelope are received in the order in which they are sent and their receives are posted.
    void match() {
        for (auto& [envelope, channel] : channels_) {
            // One message that is missing at either end would shift all the later ones.
            const auto& [job, scope, sender, receiver, tag] = envelope;
            if (channel.sends.size() != channel.receives.size() &&
                (has_lost_count(job, scope, sender) || has_lost_count(job, scope, receiver)))
                continue;
            const auto start_of = [&](CallIndex call) { return trace_.calls[call].start; };
            if (!std::ranges::is_sorted(channel.sends, {}, start_of))
                std::ranges::stable_sort(channel.sends, {}, start_of);
            if (!std::ranges::is_sorted(channel.receives))
                std::ranges::sort(channel.receives);
            for (const auto& [from, receive] : std::views::zip(channel.sends, channel.receives)) {
                const Call& send = trace_.calls[from];
                const Call& arrival = trace_.calls[receive.second];
                // That can only be the pairing of a trace that lacks calls.
                if (trace_.process_of(send).host != trace_.process_of(arrival).host || send.start < arrival.end)
                    trace_.arrows.push_back({from, receive.second});
            }
        }
        std::ranges::move(std::views::values(meetings_), std::back_inserter(trace_.meetings));
    }

private:
    struct Module {
        uint64_t end;
        uint64_t bias;
        fs::path path;
    };
    struct Channel {
        std::vector<CallIndex> sends;
        std::vector<std::pair<uint64_t, CallIndex>> receives;  ///< by their order of posting
    };

    bool has_lost_count(uint32_t job, uint64_t scope, int32_t rank) const {
        return lost_counts_.contains({job, scope, rank}) || lost_counts_.contains({job, 0, rank});
    }

    uint32_t process() const { return static_cast<uint32_t>(trace_.processes.size() - 1); }

    void add(std::span<const Event> block) {
        const auto [entry, is_new] = tracks_.try_emplace(block.front().tag, trace_.tracks.size());
        if (is_new)
            trace_.tracks.push_back({process(), block.front().tag});
        for (size_t index = 1; index < block.size(); ++index) {
            const Event& event = block[index];
            if (event.type == Type::call) {
                add_call(event, entry->second);
            } else if (event.type == Type::sending_call || event.type == Type::receiving_call) {
                Event effect = event;
                effect.type = event.type == Type::sending_call ? Type::sent : Type::received;
                effect.peer = event.partner;
                if (add_call(event, entry->second) && event.scope != 0)
                    add_effect(effect, trace_.tracks[entry->second].calls.back());
            } else if (event.type == Type::name || event.type == Type::module) {
                const auto room = std::as_bytes(block.subspan(index + 1));
                const std::string text(reinterpret_cast<const char*>(room.data()),
                                       std::min<size_t>(event.bytes, room.size()));
                index += 1 + text.size() / sizeof(Event);
                if (event.type == Type::name)
                    trace_.scope_names[{process(), event.scope}] = text;
                else
                    modules_[event.start] = {event.end, event.caller, text};
            } else if (const auto& calls = trace_.tracks[entry->second].calls; !calls.empty() && event.scope != 0) {
                add_effect(event, calls.back());
            }
        }
    }

    /// Returns false for one that is damaged.
    bool add_call(const Event& event, uint32_t track) {
        if (event.start >= latest_time || event.end >= latest_time || trace_.calls.size() == UINT32_MAX)
            return false;
        trace_.tracks[track].calls.push_back(static_cast<CallIndex>(trace_.calls.size()));
        trace_.calls.push_back({.start = epoch_ + static_cast<int64_t>(event.start),
                                .end = epoch_ + static_cast<int64_t>(std::max(event.start + 1, event.end)),
                                .scope = event.scope,
                                .bytes = event.bytes,
                                .times = event.type == Type::call ? event.order + 1 : 1,
                                .peer = event.peer,
                                .tag = event.tag,
                                .track = track,
                                .place = place_of(event.caller),
                                .function = event.function,
                                .op = event.op,
                                .has_returned = event.end != 0});
        return true;
    }

    void add_effect(const Event& event, CallIndex call) {
        const auto& [job, host, head] = trace_.processes.back();
        if (event.type == Type::sent) {
            channels_[{job, event.scope, head.rank, event.peer, event.tag}].sends.push_back(call);
        } else if (event.type == Type::received) {
            channels_[{job, event.scope, event.peer, head.rank, event.tag}].receives.emplace_back(event.order, call);
        } else if (event.type == Type::lost) {
            lost_counts_.emplace(job, event.scope, head.rank);
        } else if (event.type == Type::joined || event.type == Type::left) {
            Meeting& meeting = meetings_[{job, event.scope, event.order}];
            if (event.type == Type::joined)
                meeting.arrivals.push_back(call);
            if (event.type == Type::left || !record::signature_of(trace_.calls[call].function).has('q'))
                meeting.departures.push_back(call);
        }
    }

    uint32_t place_of(uint64_t caller) {
        const auto [known, is_new] = places_by_address_.try_emplace(caller);
        if (!is_new)
            return known->second;
        const auto after = modules_.upper_bound(caller);
        const Module* module =
            after != modules_.begin() && caller < std::prev(after)->second.end ? &std::prev(after)->second : nullptr;
        const fs::path path = module != nullptr ? module->path : fs::path();
        Frame frame{.module = path.filename(), .offset = caller - 1 - (module != nullptr ? module->bias : 0)};
        const auto [entry, is_new_place] = places_.try_emplace({path, frame.offset}, trace_.places.size());
        if (!is_new_place)
            return known->second = entry->second;
        // A file that is newer than the trace has other lines.
        std::error_code failure;
        const auto binary = fs::last_write_time(path, failure) <= written_ && !failure
                                ? binaries_.open(File::try_open(path), path, {"/"})
                                : nullptr;
        if (binary) {
            frame.function = binary->function_at(frame.offset);
            if (const std::vector<SourceLine>& lines = binary->lines_at(frame.offset); !lines.empty())
                std::tie(frame.file, frame.line) = std::pair(lines.front().file, lines.front().line);
        }
        trace_.places.push_back(std::move(frame));
        return known->second = entry->second;
    }

    Trace& trace_;
    Binaries binaries_;
    /// Each with the one epoch that serves all its ranks, so that their times stay in order.
    std::map<std::string, std::pair<uint32_t, int64_t>> hosts_;
    std::map<std::pair<fs::path, uint64_t>, uint32_t> places_;
    /// By job, scope, sender, receiver and tag.
    std::map<std::tuple<uint32_t, uint64_t, int32_t, int32_t, int32_t>, Channel> channels_;
    std::map<std::tuple<uint32_t, uint64_t, uint64_t>, Meeting> meetings_;  ///< by job, scope and order
    std::set<std::tuple<uint32_t, uint64_t, int32_t>> lost_counts_;         ///< by job, scope or 0 for all, and rank

    // Of the part that is being read.
    int64_t epoch_ = 0;
    fs::file_time_type written_;
    std::map<uint64_t, Module> modules_;  ///< by start
    std::map<uint64_t, uint32_t> places_by_address_;
    std::map<int32_t, uint32_t> tracks_;  ///< by thread
};

/// A call that has not returned lasts until the last thing that is known of its job.
void extend_unfinished_calls(Trace& trace) {
    std::map<uint32_t, int64_t> ends;
    for (const Call& call : trace.calls) {
        int64_t& end = ends[trace.process_of(call).job];
        end = std::max(end, call.end);
    }
    for (Call& call : trace.calls)
        if (!call.has_returned)
            call.end = ends[trace.process_of(call).job];
}

void find_late_ranks(Trace& trace) {
    const auto note = [](Call& call, int64_t others_start) {
        if (others_start <= call.end)
            call.late = std::max(call.late, others_start - call.start);
    };
    for (const auto [from, to] : trace.arrows) {
        note(trace.calls[to], trace.calls[from].start);
        if (const record::Signature& send = record::signature_of(trace.calls[from].function);
            !send.has('q') && !send.has('Q'))
            note(trace.calls[from], trace.calls[to].start);
    }
    for (const Meeting& meeting : trace.meetings) {
        std::vector<int64_t> starts;
        starts.reserve(meeting.arrivals.size());
        for (const CallIndex arrival : meeting.arrivals)
            starts.push_back(trace.calls[arrival].start);
        std::ranges::sort(starts);
        for (const CallIndex departure : meeting.departures)
            if (const auto later = std::ranges::upper_bound(starts, trace.calls[departure].end);
                later != starts.begin())
                note(trace.calls[departure], later[-1]);
    }
}

}  // namespace

Trace::Trace(const fs::path& folder, Ended ended) {
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    std::vector<Part> parts = list_parts(folder, problems);
    // Where launchers give jobs no name, a rank's second part is of a second job.
    std::ranges::sort(parts, {},
                      [](const Part& part) { return static_cast<uint64_t>(part.head.epoch) + part.head.start; });
    std::map<std::tuple<uint64_t, int32_t, int32_t>, uint32_t> seen;
    std::map<std::tuple<uint64_t, int32_t, uint32_t>, uint32_t> jobs;
    std::map<std::pair<uint32_t, int32_t>, const Part*> in_order;
    for (const Part& part : parts) {
        const Head& head = part.head;
        const uint32_t repetition = seen[{head.job, head.world_size, head.rank}]++;
        in_order[{jobs.try_emplace({head.job, head.world_size, repetition}, jobs.size()).first->second, head.rank}] =
            &part;
    }
    calls.reserve(
        std::ranges::fold_left(parts, size_t{0}, [](size_t sum, const Part& part) { return sum + part.most_calls; }));
    Merger merger(*this);
    for (const auto& [key, part] : in_order)
        merger.add(*part, key.first);
    merger.match();
    for (Call& call : calls)
        if (ended == Ended::just_now && !call.has_returned && process_of(call).job == processes.back().job)
            call.end = std::max(call.end, now.count());
    align_clocks(*this);
    extend_unfinished_calls(*this);
    find_late_ranks(*this);
}

}  // namespace mqdump::trace
