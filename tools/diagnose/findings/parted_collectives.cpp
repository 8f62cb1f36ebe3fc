// Ranks whose records show that they have made other collective calls than the rest.

#include "diagnose/findings.hpp"

namespace mqdump {

// Libraries put up with some mismatches, so a job that may well go on is not told of them.
std::vector<Finding> find_parted_collectives(const Judgement& judgement) {
    constexpr size_t most_findings = 4;
    std::vector<Finding> findings;
    for (const auto& [key, parting] : judgement.waits.partings)
        if (judgement.is_deadlock() || std::ranges::none_of(judgement.waits.states, can_act))
            findings.push_back({parting.odd_ranks(), PartedCollectives{&parting}});
    std::ranges::stable_sort(findings, {}, [](const Finding& finding) { return finding.ranks.size(); });
    findings.resize(std::min(findings.size(), most_findings));
    return findings;
}

}  // namespace mqdump
