#include "base/subprocess.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"

namespace mqdump {
namespace {

constexpr size_t largest_output = size_t{1} << 30;

struct Pipe {
    Pipe() {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            throw Error("cannot make a pipe: {}", std::strerror(errno));
        reading = File(ends[0]);
        writing = File(ends[1]);
    }
    File reading;
    File writing;
};

/// The program's standard input: an empty file, or a socket whose other end goes to `ours`.
File input_for(const Command& command, File& ours) {
    if (int ends[2]; command.keeps_input_open) {
        // Unlike a pipe, a socket can be written to without the risk of SIGPIPE.
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
            ours = File(ends[0]);
            return File(ends[1]);
        }
    } else if (File input(memfd_create("input", MFD_CLOEXEC)); input) {
        return input;
    }
    throw Error("cannot prepare input for {}: {}", printable(command.words[0]), std::strerror(errno));
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (std::string& text : strings)
        pointers.push_back(text.data());
    pointers.push_back(nullptr);
    return pointers;
}

/// A site may keep its MPI readable to one group only.
std::vector<gid_t> groups_of(const Owner& user) {
    std::vector<gid_t> groups(1024);
    int count = static_cast<int>(groups.size());
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 4096> text{};
    if (getpwuid_r(user.uid, &entry, text.data(), text.size(), &found) != 0 || found == nullptr ||
        getgrouplist(entry.pw_name, user.gid, groups.data(), &count) < 0)
        return {user.gid};
    groups.resize(static_cast<size_t>(count));
    return groups;
}

/// All that the new process needs, made beforehand: it must not allocate.
struct Start {
    const Command& command;
    const char* program;
    char* const* arguments;
    char* const* environment;
    std::span<const gid_t> groups;
    std::array<int, 3> streams;
    const File& failure;  ///< is sent the reason if the program cannot be run
    pid_t parent = getpid();

    [[noreturn, gnu::noinline]] void become_program() const {
        setsid();
        sigset_t no_signals;
        sigemptyset(&no_signals);
        sigprocmask(SIG_SETMASK, &no_signals, nullptr);
        const bool may_go_on = !command.isolated || isolate_self();
        for (const int descriptor : command.inherited)
            fcntl(descriptor, F_SETFD, 0);
        const auto& user = command.user;
        if (may_go_on && dup2(streams[0], 0) >= 0 && dup2(streams[1], 1) >= 0 && dup2(streams[2], 2) >= 0 &&
            (!user ||
             (setgroups(groups.size(), groups.data()) == 0 && setgid(user->gid) == 0 && setuid(user->uid) == 0)) &&
            (command.folder.empty() || chdir(command.folder.c_str()) == 0) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
            getppid() == parent)
            execve(program, arguments, environment);
        const int reason = errno;
        failure.write({reinterpret_cast<const char*>(&reason), sizeof reason});
        _exit(127);
    }

    /// fork copies our page tables, which grow with every host's reply, so starting N collectors with it takes time N².
    /// It is used only for another user, who must not share our memory. posix_spawn cannot set PR_SET_PDEATHSIG.
    [[gnu::noinline]] pid_t run() const {
        const pid_t pid = command.user ? fork() : vfork();  // NOLINT(bugprone-unsafe-functions)
        if (pid == 0)
            become_program();
        return pid;
    }
};

}  // namespace

Child::Child(const Command& command) {
    std::vector<std::string> words = command.words;
    const fs::path program = words[0].find('/') == std::string::npos ? find_program(words[0]) : fs::path(words[0]);
    if (program.empty())
        throw Error("{} is not on the PATH", printable(words[0]));
    std::vector<std::string> variables;
    for (const auto& [name, value] : command.environment ? *command.environment : own_environment())
        variables.push_back(fmt::format("{}={}", name, value));
    const std::vector<char*> arguments = pointers_to(words);
    const std::vector<char*> environment = pointers_to(variables);
    const std::vector<gid_t> groups = command.user ? groups_of(*command.user) : std::vector<gid_t>();

    const File input = input_for(command, input_socket_);
    Pipe out;
    Pipe err;
    Pipe failure;
    pid_ = Start{command,          program.c_str(),
                 arguments.data(), environment.data(),
                 groups,           {input.descriptor(), out.writing.descriptor(), err.writing.descriptor()},
                 failure.writing}
               .run();

    int reason = errno;
    failure.writing = File();
    if (pid_ < 0 || read(failure.reading.descriptor(), &reason, sizeof reason) > 0) {
        if (pid_ > 0)
            waitpid(pid_, nullptr, 0);
        throw Error("cannot run {}: {}", printable(program.native()), std::strerror(reason));
    }
    output_pipe_ = std::move(out.reading);
    error_pipe_ = std::move(err.reading);
}

Child::~Child() {
    if (exists()) {
        kill(-pid_, SIGKILL);
        waitpid(pid_, nullptr, 0);
    }
}

bool Child::exists() const {
    siginfo_t ignored{};
    return !is_reaped_ && waitid(P_PID, static_cast<id_t>(pid_), &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void Child::send(std::string_view text) const {
    ::send(input_socket_.descriptor(), text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool Child::read_any(std::span<Child* const> children, Clock::time_point deadline) {
    std::vector<pollfd> pipes;
    for (const Child* child : children)
        for (const File* pipe : {&child->output_pipe_, &child->error_pipe_})
            pipes.push_back({pipe->descriptor(), POLLIN, 0});
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(pipes.data(), pipes.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX))) <= 0)
        return false;
    const auto drain = [](const pollfd& event, File& pipe, std::string& text) {
        std::array<char, 65536> piece;
        if (event.revents == 0)
            return;
        if (const ssize_t got = read(event.fd, piece.data(), piece.size()); got > 0)
            text.append(piece.data(), static_cast<size_t>(got));
        else
            pipe = File();
    };
    for (auto event = pipes.begin(); Child* child : children) {
        drain(*event++, child->output_pipe_, child->output);
        drain(*event++, child->error_pipe_, child->errors);
    }
    return true;
}

bool Child::read_more(Clock::time_point deadline) {
    if (!output_pipe_ || Clock::now() >= deadline || output.size() + errors.size() > largest_output)
        return false;
    read_any(std::array{this}, deadline);
    return true;
}

std::optional<int> Child::finish(Clock::time_point deadline) {
    while (read_more(deadline)) {
    }
    for (int status = 0; !is_reaped_; std::this_thread::sleep_for(std::chrono::microseconds(500))) {
        if (waitpid(pid_, &status, WNOHANG) == pid_) {
            is_reaped_ = true;
            return shell_status(status);
        }
        if (Clock::now() > deadline || !exists())
            break;
    }
    return std::nullopt;
}

std::string output_of(const Command& command, Seconds limit) {
    Child child(command);
    const auto status = child.finish(after(limit));
    if (!status)
        throw Error("no answer from {} within {:g} s", printable(command.words[0]), limit.count());
    if (*status != 0)
        throw Error("{} failed with status {}: {}", printable(command.words[0]), *status,
                    first_line(child.errors.empty() ? child.output : child.errors));
    return std::move(child.output);
}

void raise_descriptor_limit() {
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 8192));
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int shell_status(int status) {
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

Environment own_environment() {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry)
        entries.emplace_back(*entry);
    return parse_environment(entries);
}

fs::path find_program(std::string_view name) {
    const char* path = std::getenv("PATH");
    for (const std::string& folder : split(path != nullptr ? path : "/usr/bin:/bin", ':'))
        if (fs::path candidate = fs::path(folder) / name; access(candidate.c_str(), X_OK) == 0)
            return fs::absolute(candidate);
    return {};
}

}  // namespace mqdump
