#include "learn/checks.hpp"

#include <sstream>
#include <thread>

#include "base/error.hpp"
#include "host/session.hpp"
#include "learn/probe/protocol.hpp"
#include "mqdump/mpich_abi.hpp"
#include "process/kernel/sockets.hpp"
#include "process/threads/pause.hpp"
#include "process/unwind.hpp"
#include "records/call_kind.hpp"

namespace mqdump {
namespace {

struct ParkedCall {
    pid_t pid = 0;
    std::string name;
    Arguments arguments;
};

ParkedCall parse_call(const std::string& line) {
    ParkedCall call;
    Arguments& truth = call.arguments;
    std::istringstream words(line);
    if (!(words >> call.pid >> call.name >> truth.communicator.emplace() >> truth.window.emplace() >>
          truth.group.emplace() >> truth.peer.emplace() >> truth.tag.emplace() >> truth.count.emplace()))
        throw Error("the probe's report is garbled");
    truth.requests.emplace(std::istream_iterator<MpiHandle>(words), std::istream_iterator<MpiHandle>());
    return call;
}

/// A value may be unknown, but never another.
bool agrees(const Arguments& found, const Arguments& truth) {
    const auto right = [&](auto member) { return !(found.*member) || found.*member == truth.*member; };
    return right(&Arguments::communicator) && right(&Arguments::peer) && right(&Arguments::tag) &&
           right(&Arguments::count) && right(&Arguments::requests) && right(&Arguments::window) &&
           right(&Arguments::group);
}

/// The probe's ranks alternate between its two hosts.
Path path_to(int peer) {
    return peer % 2 == probe::learner_rank % 2 ? Path::host : Path::network;
}

bool reads_windows_rightly(const LayoutFile& file, const Plugin& plugin, const ProbeRun& run) {
    Binaries binaries;
    LiveProcess learner(run.pids()[probe::learner_rank], binaries);
    Session session(plugin, learner);
    session.use_only_layout(file.text());
    session.refresh();
    Rank rank;
    session.fill(rank);
    // What is unknown reads as no epoch, so only the open ones are compared.
    std::set<std::string> found;
    for (const Window& window : rank.windows) {
        found.insert(fmt::format("{} rank {}", window.handle, rank.communicator_of(window).rank));
        if (window.locks > 0)
            found.insert(fmt::format("{} locks {}", window.handle, window.locks));
        for (const auto& [name, group] :
             {std::pair("exposed_to", &window.exposed_to), {"accessing", &window.accessing}})
            for (int32_t member = 0; member < group->size(); ++member)
                found.insert(fmt::format("{} {} {}", window.handle, name, group->at(member)));
    }
    for (const std::string& line : run.lines("window"))
        found.erase(line);
    return rank.problem.empty() && !rank.windows.empty() && found.empty();
}

}  // namespace

std::set<std::string> calls_read_rightly(const LayoutFile& file, const ProbeRun& run) {
    // The children are forks of the learner, so its modules and unwind tables serve for them all.
    const pid_t parent = run.pids()[probe::learner_rank];
    Binaries binaries;
    LiveProcess learner(parent, binaries);
    const CallSites sites(file, learner.find_symbol(anchor_function).value_or(Address()));
    std::set<std::string> right;
    std::set<std::string> wrong;
    for (const std::string& line : run.lines("call")) {
        const ParkedCall call = parse_call(line);
        if (proc::status(call.pid).value_or(proc::Status()).parent != parent)
            continue;
        LiveProcess child(call.pid, binaries);
        const Pause pause = Pauser().pause(std::array{&child}, {});
        for (const ThreadState& thread : pause.processes.front().threads) {
            const auto found = thread.registers
                                   ? sites.recover(child, unwind(learner, child, *thread.registers), Threading::serial)
                                   : std::nullopt;
            // A loop of polls is often caught between them.
            const bool is_right = found ? found->name == call.name && agrees(found->arguments, call.arguments)
                                        : kind_of(call.name) == CallKind::poll;
            (is_right ? right : wrong).insert(call.name);
        }
    }
    std::erase_if(right, [&](const std::string& name) { return wrong.contains(name); });
    return right;
}

void keep_calls(LayoutFile& file, std::set<std::string> right, const std::set<std::string>& right_below_multiple) {
    for (const std::string& name : right_below_multiple)
        if (right.insert(name).second)
            file.numbers[fmt::format("{}{}.{}", CallSites::call_prefix, name, CallSites::not_multiple)] = 1;
    std::erase_if(file.numbers, [&](const auto& entry) {
        const std::vector<std::string> parts = split(entry.first, '.');
        return entry.first.starts_with(CallSites::call_prefix) && (parts.size() != 3 || !right.contains(parts[1]));
    });
}

bool shows_end_of_mpi(const Layout& layout) {
    // MPI 4.0 brought both sessions and partitioned requests, whose kinds come before that of a probed message.
    const bool has_sessions = layout.find(Field::probed_kind) > request_kind::partitioned_receive;
    return !has_sessions || layout.has(Field::init_count);
}

bool can_show_arrivals(const Layout& layout) {
    return std::any_of(std::begin(all_fields), std::end(all_fields),
                       [&](const FieldInfo& info) { return info.counter && layout.has(*info.counter); });
}

void check_arrivals(LayoutFile& file, const Plugin& plugin, ProbeRun& loops) {
    Binaries binaries;
    std::deque<LiveProcess> processes;
    std::deque<Session> sessions;
    for (const pid_t pid : loops.pids())
        sessions.emplace_back(plugin, processes.emplace_back(pid, binaries)).use_only_layout(file.text());
    bool uses_tcp = false;
    const auto read = [&](int number, Sockets& sockets) {
        const auto index = static_cast<size_t>(number) % sessions.size();
        Rank rank;
        sessions[index].refresh();
        sessions[index].fill(rank);
        sockets.add_traffic(rank, processes[index].pid());
        uses_tcp |= rank.uses_tcp;
        return rank;
    };

    std::map<std::string, bool> holds;  // by the key of each claim
    std::pair<uint64_t, uint64_t> before;
    for (;;) {
        int peer = 0;
        std::string expected;
        if (!(std::istringstream(loops.next_line("checkpoint")) >> peer >> expected) || expected == "end")
            break;
        // TCP may put off its last acknowledgement for 40 ms.
        if (expected == "settling" && uses_tcp)
            std::this_thread::sleep_for(std::chrono::milliseconds(60));
        Sockets sockets;
        const std::pair now(read(probe::learner_rank, sockets).movement, read(peer, sockets).movement);
        const bool moved = std::exchange(before, now) != now;
        if (const char* claim = sessions[probe::learner_rank].transports()[path_to(peer)].arrivals_key)
            holds.try_emplace(claim, true).first->second &=
                expected == "start" || expected == "settling" || moved == (expected == "moved");
        kill(loops.pids()[probe::learner_rank], probe::resume_signal());
    }
    for (const auto& [claim, is_granted] : holds)
        if (is_granted)
            file.numbers[claim] = 1;
        else
            file.numbers.erase(claim);
}

void check_windows(LayoutFile& file, const Plugin& plugin, const ProbeRun& planted) {
    if (Layout layout(file); layout.has(Field::osc_module) && !reads_windows_rightly(file, plugin, planted)) {
        layout.drop_part(info_of(Field::osc_module).part);
        layout.store_in(file);
    }
}

LayoutFile learn_windows(const LayoutFile& known, const Plugin& plugin, const ProbeRun& windows) {
    LayoutFile learned = windows.numbers();
    keep_calls(learned, calls_read_rightly(learned, windows), {});
    std::erase_if(learned.numbers, [](const auto& entry) {
        return !entry.first.starts_with(CallSites::call_prefix) &&
               !entry.first.starts_with(info_of(Field::window_pool).part);
    });
    LayoutFile trial = known;
    trial.numbers.insert_range(learned.numbers);
    return reads_windows_rightly(trial, plugin, windows) ? learned : LayoutFile();
}

}  // namespace mqdump
