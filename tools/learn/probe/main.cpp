// mqdump-probe learn|plant|loops|windows|idle SEED SECONDS LIBRARY...
//
// One rank of a four-rank job. It loads the libraries, of which the last is MPI. `learn` and `windows` run the
// experiments; `plant` and `loops` let mqdump verify what was learned. It stays until it is killed, or for SECONDS.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "learn/probe/experiments.hpp"
#include "learn/probe/protocol.hpp"
#include "learn/probe/verification/verification.hpp"

namespace mqdump::probe {
namespace {

std::string library_version() {
    std::string text(1 << 16, '\0');
    text.resize(static_cast<size_t>(mpi_result("Get_library_version", text.data())));
    return text;
}

/// Starts again with MPI's own libraries preloaded. They cannot be opened one by one: UCX's need each other.
void preload(std::span<char*> arguments, std::span<char*> libraries) {
    constexpr const char* done = "MQDUMP_PROBE_PRELOADED";
    if (libraries.empty() || getenv(done) != nullptr)
        return;
    std::string list;
    for (const char* path : libraries)
        list += (std::strpbrk(path, " :") == nullptr ? path : "/proc/self/fd/" + std::to_string(open(path, O_RDONLY))) +
                ' ';
    setenv("LD_PRELOAD", list.c_str(), 1);
    setenv(done, "1", 1);
    execv("/proc/self/exe", arguments.data());
    throw std::runtime_error("the probe cannot start itself again");
}

/// Returns the thread level that it provides.
int start_mpi(const char* library, int thread_level) {
    if (mpi_library = dlopen(library, RTLD_LAZY | RTLD_GLOBAL); mpi_library == nullptr)
        throw std::runtime_error(dlerror());
    if (is_open_mpi())
        bind_open_mpi();
    else
        bind_standard_abi();
    if (!is_open_mpi() && !library_version().contains("ch3:")) {
        // Two cliques make ch4 treat the ranks as two hosts, and so use its network too. ch3 has the same queues for
        // every peer, and would only open sockets for nothing.
        setenv("MPIR_CVAR_NUM_CLIQUES", "2", 1);
        setenv("MPIR_CVAR_ODD_EVEN_CLIQUES", "1", 1);
    }
    // It hangs if it is given a second VCI.
    if (library_version().contains("MVAPICH"))
        unsetenv("MPIR_CVAR_CH4_NUM_VCIS");
    const auto& levels = abi->thread_levels;
    const int provided = mpi_result("Init_thread", nullptr, nullptr, levels.at(static_cast<size_t>(thread_level)));
    return static_cast<int>(std::ranges::find(levels, provided) - levels.begin());
}

void say_numbers(Probe& probe) {
    probe.layout.store_in(probe.file);
    if (met_ambiguity)
        say("ambiguous search");
    for (const auto& [name, value] : probe.file.numbers)
        say("number " + name + ' ' + std::to_string(value));
}

std::unique_ptr<Probe> learn_mpich(ProbeRanks& ranks) {
    auto probe = std::make_unique<ProbeContext>(ranks);
    for (const auto& [experiment, runs] : experiments)
        if (runs == Runs::on_every_rank)
            experiment(*probe);
        else
            probe->on_learner([&] { experiment(*probe); });
    return probe;
}

std::vector<Signature> callable_by(const ProbeRanks& ranks) {
    std::vector<Signature> functions(std::from_range, signatures);
    if (ranks.world().window != 0)
        functions.append_range(window_signatures);
    return functions;
}

void learn(ProbeRanks& ranks) {
    const std::unique_ptr<Probe> probe = is_open_mpi() ? learn_open_mpi(ranks) : learn_mpich(ranks);
    // From here on, no other rank answers.
    ranks.polling_barrier();
    ranks.barrier();
    if (!ranks.is_learner())
        return;
    learn_calls(*probe, callable_by(ranks));
    park_calls(ranks, signatures, Calls::with_own_loop);
    say_numbers(*probe);
}

void learn_and_plant_windows(ProbeRanks& ranks) {
    ProbeContext probe(ranks);
    learn_windows(probe);
    ranks.barrier();
    if (!ranks.is_learner())
        return;
    learn_calls(probe, window_signatures);
    park_calls(ranks, window_signatures, Calls::all);
    say_numbers(probe);
}

void run(std::span<char*> arguments) {
    if (arguments.size() < 5)
        throw std::runtime_error("this program is run by mqdump, to learn the layout of an MPI library");
    alarm(static_cast<unsigned>(std::stoul(arguments[3])));
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    block_resume_signal();

    preload(arguments, arguments.subspan(4, arguments.size() - 5));
    const std::string_view mode = arguments[1];
    // What was learned under one thread level is checked under another.
    const int thread_level = start_mpi(arguments.back(), mode == "plant" ? mpi_thread_multiple : thread_serialized);
    // Not before: the drivers that MPI_Init opens need not expect signals.
    allow_naps_in_calls();
    ProbeRanks ranks(std::stoull(arguments[2]));
    if (mode == "learn")
        learn(ranks);
    if (mode == "windows")
        learn_and_plant_windows(ranks);
    if (mode == "plant") {
        if (is_open_mpi())
            plant_open_mpi_windows(ranks);
        ranks.say_together(plant(ranks));
        if (ranks.is_learner()) {
            say("level " + std::to_string(thread_level));
            park_calls(ranks, callable_by(ranks), Calls::all);
        }
    }
    ranks.say_ready();
    if (mode == "loops") {
        run_loops(ranks);
        if (ranks.is_learner())
            say("checkpoint 0 end");
    }
    for (;;)
        pause();
}

}  // namespace
}  // namespace mqdump::probe

/// Takes the place of the C library's. libfabric reads all the kernel's symbols, only to see whether it supports the
/// memory of GPUs, and that is half of what MPI_Init costs.
extern "C" [[gnu::visibility("default")]] FILE* fopen(const char* filename, const char* modes) {
    static const auto real = reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"));
    return real(filename != nullptr && std::string_view(filename) == "/proc/kallsyms" ? "/dev/null" : filename, modes);
}

int main(int argc, char** argv) {
    try {
        mqdump::probe::run({argv, static_cast<size_t>(argc)});
    } catch (const std::exception& error) {
        mqdump::probe::say(std::string("error ") + error.what());
    }
    _exit(2);
}
