#include "collect/cluster.hpp"

#include <ranges>
#include <set>

namespace mqdump {
namespace {

/// Ranks appear as a job starts or spawns, but searching for them costs more than a look.
constexpr Seconds search_interval(2);

/// Whether some ranks may be missing from the look. With several worlds it cannot tell, and says yes.
bool lacks_ranks(const Look& look) {
    return look.ranks.empty() || std::ranges::any_of(look.ranks, [&](const Rank& rank) {
               return rank.process.spawned ||
                      std::max(rank.world_size, rank.process.launcher_size) != std::ssize(look.ranks);
           });
}

/// Whether the program is starting, or has ended and may be followed by another.
bool is_changing(const Look& look) {
    const auto count = [&](Phase phase) {
        return std::ranges::count_if(look.ranks, [&](const Rank& rank) { return rank.phase == phase; });
    };
    return count(Phase::before_init) > 0 || count(Phase::gone) == std::ssize(look.ranks);
}

}  // namespace

std::optional<BatchJob> ClusterSource::find_step() {
    const auto known = std::exchange(steps_, {});
    std::optional<JobNotRunning> waiting;
    for (const auto& [system, pid] : find_step_launchers(targets_)) {
        // Beside ranks, only one that was asked for counts.
        if (!launch_.ranks.empty() && !std::ranges::contains(targets_, pid))
            continue;
        if (!known.contains(pid) && Clock::now() < next_query_)
            continue;
        try {
            steps_.emplace(pid, known.contains(pid) ? known.at(pid) : BatchJob{system, system->step_of(pid)});
        } catch (const JobNotRunning& error) {
            waiting = error;
        }
    }
    if (waiting)
        next_query_ = after(search_interval);
    if (steps_.size() > 1)
        throw Error("there are several {} steps here; give one with --job: {}", steps_.begin()->second.system->title(),
                    printable(fmt::format(
                        "{}", fmt::join(steps_ | std::views::values | std::views::transform(&BatchJob::id), ", "))));
    if (steps_.empty() && waiting)
        throw JobNotRunning(*waiting);
    return steps_.empty() ? std::nullopt : std::optional(steps_.begin()->second);
}

void ClusterSource::find_ranks() {
    found_at_.reset();
    launch_ = discover(targets_);
    if (const std::string& id = options_.batch_job; !id.empty() && !named_job_) {
        // With the hosts named, a plain number needs no scheduler on this one.
        const bool is_plain = !options_.hosts.empty() && id.find_first_not_of("0123456789.") == std::string::npos;
        const BatchSystem* system = batch_systems().front();
        named_job_ = {system, is_plain ? id : system->job_called(id)};
    }
    if (named_job_)
        launch_.batch_job = named_job_;
    else if (!launch_.mpiexec)
        launch_.batch_job = find_step();
    if (const auto& job = launch_.batch_job; job && options_.hosts.empty()) {
        std::vector<std::string>& hosts = allocated_hosts_[job->system->allocation_of(job->id)];
        if (hosts.empty())
            for (const AllocationPart& part : job->system->parts_of(job->id))
                hosts.append_range(part.hosts);
        launch_.remote_hosts = hosts;
        launch_.has_all_hosts = true;
    }
    if (!options_.hosts.empty()) {
        launch_.has_all_hosts &= std::ranges::all_of(
            launch_.remote_hosts, [&](const std::string& host) { return std::ranges::contains(options_.hosts, host); });
        launch_.remote_hosts = options_.hosts;
    }
    if (launch_.ranks.empty() && launch_.remote_hosts.empty() && count_hidden_hosts(launch_).value_or(0) == 0)
        throw NoRanks(
            "process {} ({}) has no MPI library loaded and has started no MPI rank on this host; give the pid of "
            "mpiexec or of a rank, or run mqdump with no target",
            targets_.front(), printable(proc::program(targets_.front())));
    found_at_ = Clock::now();
    ++searches_;
}

std::vector<Look> ClusterSource::ask_hosts(Depth depth) {
    if (launch_.remote_hosts.empty())
        return {};
    remote_.reset();
    remote_ = collectors_->serving(launch_);
    return remote_->ask(launch_, depth, searches_);
}

Look ClusterSource::look(Depth depth) {
    if (!found_at_ || Clock::now() > after(search_interval, *found_at_))
        find_ranks();
    // This host is read first, so that the others find any layout that it learns in a shared cache.
    Look look = local_.look(launch_.ranks, depth);

    // A host may go by two names, or be this one.
    std::map<std::string, std::set<std::pair<int32_t, int32_t>>> seen;
    const auto is_new = [&](const Rank& rank) {
        return seen[rank.process.host].emplace(rank.process.pid, rank.process.launcher_rank).second;
    };
    std::for_each(look.ranks.begin(), look.ranks.end(), is_new);
    std::vector<Look> answers = ask_hosts(depth);
    look.ranks.reserve(std::ranges::fold_left(
        answers, look.ranks.size(), [](size_t sum, const Look& answer) { return sum + answer.ranks.size(); }));
    for (Look& answer : answers) {
        for (size_t i = 0; i < answer.ranks.size(); ++i)
            if (is_new(answer.ranks[i])) {
                look.ranks.push_back(std::move(answer.ranks[i]));
                if (keeps_reads(depth))
                    look.encoded_ranks.push_back(std::move(answer.encoded_ranks.at(i)));
            }
        look.problems.append_range(answer.problems);
        look.empty_hosts.append_range(answer.empty_hosts);
        look.pause = std::max(look.pause, answer.pause);
        answer = {};
    }
    if (is_changing(look) || (!launch_.remote_hosts.empty() && lacks_ranks(look)))
        found_at_.reset();
    // Open MPI has a daemon on every host that it is given, even if it needs fewer.
    if (lacks_ranks(look))
        for (const std::string& host : look.empty_hosts)
            look.problems.push_back(fmt::format("host {} shows no rank of this job", printable(host)));
    const std::optional<int> hidden = lacks_ranks(look) ? count_hidden_hosts(launch_) : 0;
    if (hidden > 0)
        look.problems.push_back(
            fmt::format("mpiexec does not show {} of its hosts; name them all with --hosts", *hidden));
    look.coverage = launch_.has_all_hosts && hidden == 0 && look.problems.empty() ? Coverage::whole : Coverage::partial;
    return look;
}

}  // namespace mqdump
