// Slurm, through its commands squeue, scontrol and srun. A job is NUMBER, which includes the batch script, or
// NUMBER.STEP, where NUMBER is the SLURM_JOB_ID of its tasks. Each member of a job array has its own, and all the
// components of a heterogeneous job have that of the first.

#include <algorithm>

#include "collect/launchers/launcher.hpp"
#include "process/kernel/proc.hpp"

namespace mqdump {
namespace {

std::vector<std::string> lines_from(std::vector<std::string> command) {
    constexpr Seconds time_limit(20);
    return split(output_of({std::move(command)}, time_limit), '\n');
}

/// The value of NAME=VALUE in a line from scontrol.
std::string field_of(const std::string& line, std::string_view name) {
    for (const std::string& word : split(line, ' '))
        if (word.starts_with(name) && word[name.size()] == '=')
            return word.substr(name.size() + 1);
    return {};
}

std::string before(char mark, const std::string& text) {
    return text.substr(0, text.find(mark));
}

/// Whether it is NUMBER, NUMBER_INDEX or NUMBER+COMPONENT, with or without .STEP.
bool is_id(const std::string& id) {
    std::string shape;
    for (const char c : id)
        if (const bool is_digit = c >= '0' && c <= '9'; !is_digit || !shape.ends_with('0'))
            shape += is_digit ? '0' : c;
    constexpr std::array shapes = {"0", "0.0", "0_0", "0_0.0", "0+0", "0+0.0"};
    return std::ranges::contains(shapes, shape);
}

/// A line of squeue: a plain job, a member of an array, or a component of a heterogeneous job.
struct Record {
    std::string number;  ///< its own
    std::string id;      ///< as squeue shows it
    std::string nodes;

    bool is_component() const { return id.contains('+'); }
    std::string job() const { return is_component() ? before('+', id) : number; }
};

/// The number of an array or of a heterogeneous job brings all its records.
std::vector<Record> running_records(const std::string& id) {
    std::vector<Record> records;
    try {
        for (const std::string& line : lines_from({"squeue", "--noheader", "--states", "running", "--jobs",
                                                   before('+', before('.', id)), "--format", "%A %i %N"}))
            if (const auto words = split(line, ' '); words.size() == 3)
                records.push_back({words[0], words[1], words[2]});
    } catch (const Error& error) {
        throw Error("cannot find Slurm job {}: {}", id, error.what());
    }
    return records;
}

[[noreturn]] void refuse_as_not_running(const std::string& id) {
    throw JobNotRunning("Slurm job {} is not running; 'squeue --me' lists yours", id);
}

/// The id of the step that this srun runs, among those of one job or, with no number, of all.
std::optional<std::string> find_step(pid_t srun, const std::string& number) {
    std::vector<std::string> command = {"scontrol", "--oneliner", "show", "step"};
    if (!number.empty())
        command.push_back(number);
    for (const std::string& line : lines_from(command)) {
        const auto place = split(field_of(line, "SrunHost:Pid"), ':');
        // A step that waits for processors has no number yet.
        if (std::string id = field_of(line, "StepId"); place.size() == 2 &&
                                                       before('.', place[0]) == before('.', proc::host_name()) &&
                                                       place[1] == std::to_string(srun) && is_id(id))
            return id;
    }
    return std::nullopt;
}

/// The value of srun's --jobid; empty if there is none.
std::string job_option_of(pid_t srun) {
    const auto words = proc::command_line(srun);
    for (auto word = words.begin(); word != words.end(); ++word)
        if (word->starts_with("--jobid="))
            return word->substr(word->find('=') + 1);
        else if (*word == "--jobid" && word + 1 != words.end())
            return *(word + 1);
    return {};
}

bool is_in_job(pid_t pid, const std::string& job) {
    Environment environment = proc::environment(pid);
    const std::string id = environment["SLURM_JOB_ID"];
    return !id.empty() && !is_helper(environment) && (job == id || job == id + '.' + environment["SLURM_STEP_ID"]);
}

class Slurm final : public BatchSystem {
public:
    std::string_view name() const override { return "slurm"; }
    std::string_view title() const override { return "Slurm"; }
    std::string_view host_variable() const override { return "SLURMD_NODENAME"; }
    bool has_program(std::string_view file_name) const override { return file_name == "srun"; }

    bool is_top_of_job(const ProcessTree& tree, pid_t pid, const std::string& job) const override {
        return is_in_job(pid, job) && !is_in_job(tree.parent(pid), job);
    }

    std::string job_called(const std::string& id) const override {
        if (!is_id(id))
            throw Error("'{}' is not a Slurm job id such as 1234, 1234_5 or 1234+1, or 1234.0 for one step; 'squeue "
                        "--me' lists yours",
                        printable(id));
        const std::string name = before('.', id);
        const std::vector<Record> records = running_records(id);
        for (const Record& record : records)
            if (record.number == name || record.id == name)
                return record.job() + id.substr(name.size());
        if (!records.empty() && records.front().id.starts_with(name + '_'))
            throw Error("Slurm job {} is an array; give one member, such as {}", name, printable(records.front().id));
        refuse_as_not_running(id);
    }

    std::string allocation_of(const std::string& job) const override { return before('.', job); }

    std::optional<std::string> allocation_around(pid_t pid) const override {
        const std::string job = proc::environment(pid)["SLURM_JOB_ID"];
        return job.empty() ? std::nullopt : std::optional(job);
    }

    bool is_step_launcher(pid_t pid) const override {
        return proc::executable(pid).filename() == "srun" && !is_helper(proc::environment(pid));
    }

    bool is_interactive(pid_t srun) const override { return std::ranges::contains(proc::command_line(srun), "--pty"); }

    std::string step_of(pid_t srun) const override {
        std::string number = job_option_of(srun);
        if (number.empty())
            number = allocation_around(srun).value_or("");
        // The list of all steps lacks those of arrays in Slurm 22.05, and a job's list those of its later components.
        std::optional<std::string> step = is_id(number) ? find_step(srun, number) : std::nullopt;
        if (!step && !proc::environment(srun).contains("SLURM_ARRAY_JOB_ID"))
            step = find_step(srun, "");
        if (!step)
            throw JobNotRunning("Slurm shows no running step of process {} (srun); if it has one, give that with --job",
                                srun);
        return job_called(*step);
    }

    // One srun can span the components of a heterogeneous job, but then its input reaches only one of them.
    std::vector<AllocationPart> parts_of(const std::string& job) const override {
        std::vector<AllocationPart> parts;
        for (const Record& record : running_records(job))
            if (record.job() == allocation_of(job))
                parts.push_back({record.is_component() ? record.id.substr(record.id.find('+') + 1) : "",
                                 lines_from({"scontrol", "show", "hostnames", record.nodes})});
        if (parts.empty())
            refuse_as_not_running(job);
        return parts;
    }

    Command step_command(const std::string& job, const AllocationPart& part) const override {
        const std::string count = std::to_string(part.hosts.size());
        Command command{.words = {"srun", "--jobid", allocation_of(job), "--job-name=mqdump", "--nodes", count,
                                  "--ntasks", count, "--nodelist", fmt::format("{}", fmt::join(part.hosts, ",")),
                                  "--input=all", "--mpi=none", "--chdir=/", "--quiet"},
                        .environment = own_environment()};
        if (!part.name.empty())
            command.words.push_back("--het-group=" + part.name);
        // The job's own steps must find all its processors, memory and devices free.
        command.words.insert(command.words.end(), {"--overlap", "--mem=0", "--gres=none"});
        // Whatever the site's defaults, the loss of one node or task must not end the rest.
        command.words.insert(command.words.end(), {"--no-kill", "--kill-on-bad-exit=0", "--wait=0"});
        // Inside an allocation, srun would take the job's own numbers of tasks and processors from these. It needs
        // SLURM_CONF or SLURM_CONF_SERVER to find the cluster.
        std::erase_if(*command.environment, [](const auto& entry) {
            const std::string& variable = entry.first;
            return (variable.starts_with("SLURM_") || variable.starts_with("SRUN_")) &&
                   !variable.starts_with("SLURM_CONF");
        });
        return command;
    }
};

}  // namespace

const BatchSystem& slurm() {
    static const Slurm launcher;
    return launcher;
}

}  // namespace mqdump
