// The options that narrow or widen a report, which the command and gdb share.
#pragma once

#include <CLI/App.hpp>

#include "report/report.hpp"

namespace mqdump {

inline void add_filter_options(CLI::App& app, Filter& filter, bool& unfolded) {
    app.add_option("--ranks", filter.ranks, "List only these ranks, such as 0-3,7")->type_name("LIST");
    app.add_option_function<std::string>(
           "--comm", [&filter](const std::string& name) { filter.communicator = name; }, "List only this communicator")
        ->type_name("NAME");
    app.add_option_function<std::string>(
           "--tag",
           [&filter](const std::string& tag) {
               if (!filter.set_tag(tag))
                   throw CLI::ValidationError("--tag", tag + " is not a decimal number, or -1 for MPI_ANY_TAG");
           },
           "List only operations with this tag; -1 for MPI_ANY_TAG")
        ->type_name("N");
    app.add_flag("--all", unfolded, "Fold nothing");
}

inline void add_history_option(CLI::App& app, size_t& history) {
    app.add_option("--history", history, "Add each rank's last N calls, if the job has the recorder")
        ->check(CLI::Range(1, 128).description(""))
        ->type_name("N");
}

}  // namespace mqdump
