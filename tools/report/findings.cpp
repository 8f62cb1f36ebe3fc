// The words for each kind of finding.

#include <cstring>

#include "base/error.hpp"
#include "records/call_kind.hpp"
#include "report/places.hpp"
#include "report/recorded.hpp"
#include "report/statements.hpp"
#include "report/wait_lines.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

/// Has an operator() for each kind of facts.
class FindingWriter {
public:
    FindingWriter(const Judgement& judgement, const Finding& finding)
        : judgement_(judgement), job_(judgement.job), ranks_(finding.ranks), among_(finding.among) {}

    Statement operator()(const WaitCycle& cycle) const {
        const bool is_part =
            std::ranges::any_of(among_, [&](Node node) { return !std::ranges::binary_search(ranks_, node); });
        return with(cycle.waits, {"wait_cycle",
                                  is_part ? fmt::format("{} {} up a cycle of {}", subject(),
                                                        agreeing(ranks_, "holds", "hold"), rank_phrase(job_, among_))
                                          : subject() + agreeing(ranks_, " waits for itself", " wait for each other")});
    }

    Statement operator()(const FurtherCycles& cycles) const {
        return {"wait_cycle",
                fmt::format("{} more {} among {}", cycles.count, cycles.count == 1 ? "deadlock is" : "deadlocks are",
                            rank_phrase(job_, ranks_))};
    }

    Statement operator()(const MutexHeld& mutex) const {
        return with(
            mutex.waits,
            {"mutex_held",
             subject() + " holds a mutex across a blocked MPI call, and another of its threads needs it",
             {fmt::format("thread {} is{}", mutex.waiter->id,
                          place_outside_mpi(job_, *job_.at(ranks_.front()), judgement_.places.of(*mutex.waiter)))}});
    }

    Statement operator()(const ProbedOnly& probed) const {
        return with(
            probed.waits,
            {"probed_not_received",
             fmt::format("Rank {} has probed a message from {}, but does not receive it",
                         rank_list(job_, {probed.receiver}), rank_phrase(job_, probed.sender)),
             {fmt::format("the send is {}, so it does not finish before the receive",
                          probed.message->has(mqdump_flag_synchronous) ? "synchronous" : "synchronous or large")}});
    }

    Statement operator()(LauncherMismatch /*facts*/) const {
        return {"launcher_mismatch",
                ranks_.size() == 1 ? "The process is rank 0 of 1, though its launcher started several"
                                   : fmt::format("Each of the {} processes is rank 0 of 1", ranks_.size()),
                {"the launcher does not match the MPI library, so they never became one job",
                 "use the mpiexec that came with the program's MPI, or give srun its --mpi option"}};
    }

    Statement operator()(const NearMiss& miss) const {
        constexpr std::pair<const char*, const char*> names[] = {{"tag_mismatch", "Tag"},
                                                                 {"communicator_mismatch", "Communicator"},
                                                                 {"peer_mismatch", "Peer"},
                                                                 {"communicator_mismatch", "Communicator"}};
        const auto [kind, part] = names[static_cast<size_t>(miss.difference)];
        const auto& [receiver, envelope, wait] = miss.receive;
        const int64_t bytes = miss.message.bytes;
        Statement statement{kind, ranks_.size() == 1
                                      ? fmt::format("{} mismatch within {}", part, rank_phrase(job_, ranks_))
                                      : fmt::format("{} mismatch between ranks {} and {}", part,
                                                    rank_list(job_, {ranks_[0]}), rank_list(job_, {ranks_[1]}))};
        if (wait != nullptr)
            WaitLines(judgement_, statement.details).add({wait, {{Queue::receives, envelope}}});
        else
            statement.details.push_back(rank_phrase(job_, receiver) + " has posted a receive for " +
                                        receive_phrase(job_, receiver, envelope));
        statement.details.push_back(
            fmt::format("{} {}{}, which nothing receives", rank_phrase(job_, miss.message.sender), what_was_sent(miss),
                        bytes < 0 ? "" : fmt::format(" ({})", counted(static_cast<size_t>(bytes), "byte"))));
        if (miss.pairs_left_out > 0)
            statement.details.push_back(
                fmt::format("{} more pairs of ranks miss each other like this", miss.pairs_left_out));
        return statement;
    }

    Statement operator()(const CollectiveMismatch& mismatch) const {
        using enum CollectiveMismatch::Culprits;
        const Wait& first = *mismatch.waits.first.front().wait;
        const std::string who = rank_phrase(job_, ranks_);
        const char* has = agreeing(ranks_, "has", "have");
        const bool is_absent =
            mismatch.culprits != other_call && !std::ranges::contains(first.instance->members, ranks_.front());
        Statement statement =
            with(mismatch.waits,
                 {"collective_mismatch",
                  mismatch.culprits == everyone ? "Collective mismatch between " + who
                  : mismatch.culprits == never_started
                      ? fmt::format("{} {} not started a persistent collective; is MPI_Start missing?", subject(), has)
                  : is_absent ? fmt::format("Collective mismatch: {} {} absent from {}", who,
                                            agreeing(ranks_, "is", "are"), instance_phrase(job_, first))
                              : fmt::format("Collective mismatch: {} out of step with the rest", who)});
        if (mismatch.culprits == passed_by)
            statement.details.push_back(
                fmt::format("{} {} gone on without taking part, and others have done their part", who, has));
        if (mismatch.culprits == other_call)
            statement.details.push_back(
                fmt::format("the messages of {} do not fit the others'; is the call or its root another?", who));
        if (mismatch.culprits == other_root)
            statement.details.emplace_back(
                "the others have finished that call with another root, and its message lies unread");
        return statement;
    }

    Statement operator()(const CountMismatch& mismatch) const {
        const Wait& wait = *mismatch.wait;
        const std::string call = printable(wait.instance->call);
        const bool roots_may_differ = has_root(*wait.call) && wait.instance->root == unknown;
        const char* what = kind_of(call) == CallKind::neighbours ? "counts or neighbours"
                           : roots_may_differ                    ? "roots or counts"
                                                                 : "counts";
        Statement statement = with(mismatch.waits, {"count_mismatch", fmt::format("Mismatch of {} in {}", what, call)});
        const auto peer = mismatch.step != nullptr ? job_.peer_node(*job_.at(wait.node), *mismatch.step) : std::nullopt;
        if (peer) {
            const bool is_send = mismatch.step->queue == Queue::sends;
            statement.headline += fmt::format(
                ": {} {} {} {} {}, which has moved on", rank_phrase(job_, wait.node), is_send ? "has" : "expects",
                mismatch.step->bytes < 0 ? "data" : counted(static_cast<size_t>(mismatch.step->bytes), "byte"),
                is_send ? "for" : "from", rank_phrase(job_, *peer));
            return statement;
        }
        statement.headline += ": every rank is in that call, and some still expect data";
        std::map<int32_t, std::vector<Node>> by_count;
        for (const Wait* fellow : judgement_.waits.fellows_of(wait))
            if (const auto& count = fellow->call->arguments.count;
                count && (by_count.size() < 4 || by_count.contains(*count)))
                by_count[*count].push_back(fellow->node);
        for (const auto& [count, nodes] : by_count)
            statement.details.push_back(fmt::format("{} gave a count of {}", rank_phrase(job_, nodes), count));
        return statement;
    }

    Statement operator()(const PartedCollectives& parted) const { return describe(job_, *parted.parting); }

    Statement operator()(const MisplacedCollective& misplaced) const {
        const Rank& caller = *job_.at(misplaced.caller);
        Statement statement =
            with(misplaced.waits, {"collective_mismatch",
                                   fmt::format("Collective mismatch: {} gave {}", rank_phrase(job_, ranks_),
                                               agreeing(ranks_, "another communicator", "different communicators"))});
        statement.details.push_back(
            fmt::format("{} on {}, where no other member has",
                        side_text(job_, {{misplaced.caller}, caller.record.get(), misplaced.collective}),
                        quoted_name_of(caller, *misplaced.scope)));
        return statement;
    }

    Statement operator()(const RankGone& gone) const {
        if (kind_of(*gone.waits.first.front().wait->call) == CallKind::init && gone.fatal_signal == 0)
            return departure("rank_gone", "exited before MPI_Init, and the others wait there for", gone);
        return departure("rank_gone",
                         agreeing(ranks_, "has gone while others still need", "have gone while others still need"),
                         gone);
    }

    Statement operator()(const EarlyFinalize& finalize) const {
        const Thread* thread = finalize.thread;
        const std::string call = thread != nullptr && thread->call && thread->call->name == "MPI_Session_finalize"
                                     ? thread->call->name
                                     : "MPI_Finalize";
        return departure("early_finalize", fmt::format("called {} while others still need", call), finalize);
    }

    Statement operator()(const Unanswered& unanswered) const {
        Statement statement =
            with(unanswered.waits, {"unanswered_call", fmt::format("{} {} in a call that nobody is left to answer",
                                                                   subject(), agreeing(ranks_, "is", "are"))});
        const size_t lines = statement.details.size();
        WaitLines(judgement_, statement.details).add_calls_of(unanswered.finalized);
        if (statement.details.size() == lines)
            statement.details.push_back(fmt::format("{} {} past MPI_Finalize", rank_phrase(job_, unanswered.finalized),
                                                    agreeing(unanswered.finalized, "is", "are")));
        return statement;
    }

    Statement operator()(const Stragglers& stragglers) const {
        constexpr size_t most_occupations = 6;
        std::multimap<std::string, const std::vector<Node>*> alphabetical;
        for (const auto& [occupation, nodes] : stragglers.by_occupation)
            alphabetical.emplace(occupation_phrase(occupation, *job_.at(nodes.front())), &nodes);
        Statement statement{"outside_mpi", "The job is waiting for " + rank_phrase(job_, ranks_)};
        for (const auto& [occupation, nodes] : alphabetical)
            if (statement.details.size() < most_occupations)
                statement.details.push_back(
                    fmt::format("{} {} {}", rank_phrase(job_, *nodes), agreeing(*nodes, "is", "are"), occupation));
        // Which target's lock a rank holds is not read, so the one that can act may not be the one that is in the way.
        for (const Wait& wait : judgement_.waits.waits)
            if (kind_of(*wait.call) == CallKind::lock && judgement_.waits.awaited_by(wait).ranks.size() > 1) {
                WaitLines(judgement_, statement.details).add(WaitSummary{&wait});
                break;
            }
        return statement;
    }

    Statement operator()(const OddRanks& odd) const {
        Statement statement{"odd_ranks", fmt::format("{} {} not where the other {} are", subject(),
                                                     agreeing(ranks_, "is", "are"), odd.majority.size())};
        WaitLines lines(judgement_, statement.details);
        lines.add_places_of(ranks_);
        lines.add_places_of(odd.majority);
        return statement;
    }

    Statement operator()(const StalledTransfer& transfer) const {
        return {"match_not_completing",
                fmt::format("A message from {} to {} matches but has not finished", rank_phrase(job_, transfer.sender),
                            rank_phrase(job_, transfer.receiver)),
                {transfer.is_partitioned ? "the send is partitioned; is MPI_Pready missing for a part?"
                                         : "the transfer may be long, or the network or MPI library may have stalled"}};
    }

    Statement operator()(const UnexpectedFlood& flood) const {
        return {"unexpected_flood",
                backlog_of("unexpected messages", flood),
                {"they arrive faster than they are received, and each one slows every receive"}};
    }

    Statement operator()(const RequestLeak& leak) const {
        return {"request_leak",
                backlog_of("finished requests", leak),
                {"nothing waits for them or frees them, and MPI will run out"}};
    }

private:
    /// "Rank 3" or "Ranks 1,3".
    std::string subject() const { return agreeing(ranks_, "Rank ", "Ranks ") + rank_list(job_, ranks_); }

    Statement with(const WaitSummaries& waits, Statement statement) const {
        WaitLines(judgement_, statement.details).add(waits);
        return statement;
    }

    std::string what_was_sent(const NearMiss& miss) const {
        const NearMiss::Message& message = miss.message;
        if (miss.difference == NearMiss::Difference::tag)
            return fmt::format("has sent it {} there", tag_phrase(message.tag));
        if (miss.difference == NearMiss::Difference::communicator)
            return fmt::format("has sent it {} on {}", tag_phrase(message.tag), quoted_name_of(*message.comm));
        if (miss.difference == NearMiss::Difference::numbering)
            return fmt::format("has sent {} {} on {}, where the same numbers stand for other ranks",
                               rank_phrase(job_, message.receiver), tag_phrase(message.tag),
                               quoted_name_of(*message.comm));
        if (message.receiver != miss.receive.receiver)
            return fmt::format("has sent {} there to ",
                               miss.receive.envelope.tag == any ? tag_phrase(message.tag) : "that tag") +
                   rank_phrase(job_, message.receiver);
        return "is the one that has sent it that tag there";
    }

    Statement departure(const char* kind, std::string_view predicate, const Departure& facts) const {
        Statement statement{kind, fmt::format("{} {} {}", subject(), predicate, agreeing(ranks_, "it", "them"))};
        if (facts.fatal_signal != 0)
            statement.details.push_back(fmt::format("{} died of signal {} ({})", rank_phrase(job_, ranks_.front()),
                                                    facts.fatal_signal, strsignal(facts.fatal_signal)));
        else
            WaitLines(judgement_, statement.details).add_calls_of(ranks_);
        return with(facts.waits, std::move(statement));
    }

    std::string occupation_phrase(const Stragglers::Occupation& occupation, const Rank& rank) const {
        using Kind = Stragglers::Occupation::Kind;
        const std::string at = occupation.place ? place_outside_mpi(job_, rank, *occupation.place) : "";
        switch (occupation.kind) {
        case Kind::stopped:
            return "stopped by a signal or a debugger; 'kill -CONT' resumes a signalled process";
        case Kind::starved:
            return "in MPI, but getting no processor time or not reading its messages";
        case Kind::starting:
            return "not yet through MPI_Init" + (at.empty() ? "" : "," + at);
        case Kind::polling:
            return "polling with " + call_text(occupation.call);
        case Kind::working_in_mpi:
            return fmt::format("inside {}, and was not seen to wait: it may be at work on its data or in a callback",
                               call_text(occupation.call));
        case Kind::outside_mpi:
            return "outside MPI" + at;
        case Kind::partly_outside_mpi:
            return "blocked in one thread, but another is outside MPI" + at;
        }
        return {};
    }

    std::string backlog_of(const char* things, const Backlog& backlog) const {
        return fmt::format("{}{} {} on {}", agreeing(ranks_, "", "Up to "), backlog.largest, things,
                           rank_phrase(job_, ranks_));
    }

    const Judgement& judgement_;
    const Job& job_;
    const std::vector<Node>& ranks_;
    const std::vector<Node>& among_;
};

}  // namespace

Statement describe(const Judgement& judgement, const Finding& finding) {
    return std::visit(FindingWriter(judgement, finding), finding.facts);
}

}  // namespace mqdump
