// The subcommands, and the options that main.cpp parses for them.
#pragma once

#include "collect/source.hpp"
#include "report/report.hpp"

namespace mqdump {

enum ExitStatus { no_deadlock = 0, deadlock_found = 1, failed = 2 };

struct Options {
    TargetOptions target_options;
    std::string format;
    fs::path output;
    Filter filter;
    bool unfolded = false;
    bool with_stacks = false;
    size_t history = 0;
    double confirm = 1;

    fs::path library;            ///< learn, doctor
    bool again = false;          ///< learn
    bool trust = false;          ///< learn
    bool if_trusted = false;     ///< learn, for gdb
    bool check_licence = false;  ///< learn, for gdb
    bool show_layout = false;    ///< doctor

    std::vector<std::string> command;  ///< run
    double after = 60;
    std::string end_on = "deadlock";
    int exit_code = deadlock_found;
    fs::path snapshot;
    bool record = false;
    std::vector<std::string> traces;  ///< run, trace
    uint64_t trace_limit = 1024;      ///< in MiB
    fs::path trace_parts;             ///< trace

    double duration = std::numeric_limits<double>::infinity();  ///< watch
    double interval = 0;                                        ///< 0 to choose

    std::string request;  ///< collect
    std::string host = "-";
};

// Each returns the exit status, or throws Error.
int dump(const Options& options);
int capture(const Options& options);
int learn(const Options& options);
int doctor(const Options& options);
int run(const Options& options);
int write_trace(const Options& options);
int watch(const Options& options);
int collect(const Options& options);
int list_ranks(const Options& options);
int list_jobs(const Options& options);

}  // namespace mqdump
