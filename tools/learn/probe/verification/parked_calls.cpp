// Leaves stopped children inside blocking calls, so that mqdump can test that it recovers their arguments.

#include <sstream>

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "learn/probe/forks.hpp"
#include "learn/probe/signatures.hpp"
#include "learn/probe/verification/verification.hpp"

namespace mqdump::probe {
namespace {

Pace pace;

void on_tick(int /*signal*/, siginfo_t* /*details*/, void* context) {
    if (pace.has_settled(static_cast<ucontext_t*>(context)->uc_mcontext))
        std::raise(SIGSTOP);
    if (pace.is_hopeless())
        _exit(0);
    pace.schedule_tick();
}

std::string describe(const Signature& signature, const Arguments& arguments, const Arguments::Words& words) {
    std::ostringstream line;
    line << "MPI_" << signature.name;
    const auto word = [&](const char* kinds) {
        const size_t index = signature.arguments.find_first_of(kinds);
        return index == std::string_view::npos ? 0 : words[index];
    };
    for (const char* kinds : {"C", "W", "G"})
        line << ' ' << inner_handle(word(kinds));
    for (const char* kinds : {"P", "T", "Nn"})
        line << ' ' << static_cast<int32_t>(word(kinds));
    const Handles& requests = arguments.requests();
    for (size_t i = signature.arguments.starts_with('Q') ? requests.size() - 1 : 0; i < requests.size(); ++i)
        if (requests[i] != request_null)
            line << ' ' << inner_handle(requests[i]);
    return line.str();
}

/// Returns whether the call blocked.
bool park(ProbeRanks& ranks, const Signature& signature, const Comm& comm, int world_peer, std::span<char> shared) {
    // UCX copies a message to the rank itself out of the parent's memory, so the buffers must be there too.
    Arguments arguments(ranks, comm, world_peer, static_cast<size_t>(ranks.random(5, 9)));
    const Arguments::Words words = arguments.words_for(signature);
    const pid_t child = fork();
    if (child == 0) {
        watch_child(on_tick);
        arguments.post_requests(ranks);
        shared[describe(signature, arguments, words).copy(shared.data(), shared.size() - 1)] = '\0';
        void* function = find_function(signature.name);
        pace.schedule_tick();
        call_with(function, signature, words);
        _exit(0);
    }
    int status = 0;
    if (waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status))
        return false;
    say("call " + std::to_string(child) + ' ' + shared.data());
    return true;
}

}  // namespace

void park_calls(ProbeRanks& ranks, std::span<const Signature> functions, Calls calls) {
    constexpr size_t room = 4096;
    prepare_for_forks();
    void* shared = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        throw std::bad_alloc();
    for (const Signature& signature : functions) {
        // A call that loops is stopped several times, at different places. Several communicators are tried, since a
        // collective may return at once on its root or on the first rank of a scan.
        int wanted = signature.may_loop() ? 3 : calls != Calls::all ? 0 : signature.polls() ? 3 : 1;
        for (const size_t comm : {4, 2, 3})
            if (wanted > 0 && park(ranks, signature, ranks.comms()[comm], neighbour_of(ranks.rank()),
                                   {static_cast<char*>(shared), room}))
                --wanted;
    }
}

}  // namespace mqdump::probe
