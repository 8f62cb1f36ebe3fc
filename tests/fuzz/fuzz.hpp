#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.hpp"
#include "collect/stored.hpp"
#include "report/report.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace mqdump::test {

inline const Plugin& own_plugin() {
    static const Plugin plugin(Plugin::own_path());
    return plugin;
}

/// Whatever the plug-in made of broken input, everything after it must cope.
inline void report_on(std::vector<Rank> ranks) try {
    constexpr Node largest_worth_the_time = 1000;
    for (const Rank& rank : ranks)
        if (std::max({rank.world_size, rank.rank, rank.process.launcher_size, rank.process.launcher_rank}) >
            largest_worth_the_time)
            return;
    const Job job(std::move(ranks));
    const Diagnosis diagnosis(job);
    const Report report{.job = job, .diagnosis = diagnosis, .style = {.with_stacks = true, .history = 4}};
    render_text(report);
    render_dot(report);
    render_json(report);
    render_html(report);
} catch (const Error&) {
}

}  // namespace mqdump::test
