#include "record/trace_part.hpp"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mqdump/digest.hpp"
#include "record/scopes.hpp"

namespace mqdump::trace {
namespace {

using record::memory;
using record::word;

constinit char path[PATH_MAX] = {};
constinit Head* head = nullptr;  ///< the start of a mapping that is as long as the file may become
constinit size_t most_blocks = 0;
constinit std::atomic<size_t> next_block = 1;
/// For all threads at once, so that no channel lacks a message in its middle.
constinit std::atomic<bool> is_full = false;

struct Writer {
    Event* next;
    Event* end;
    Event* last_call;
    size_t spare_blocks;  ///< that follow `end`, and are this thread's
    size_t blocks_taken;
    struct Range {
        uint64_t start;
        uint64_t end;
    };
    std::array<Range, 8> modules;  ///< that it has described, the latest first
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Writer writer{};

uint64_t time_on(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

/// A store to a page that the disk has no room for would kill the rank, so blocks are written before they are used. The
/// file is not kept open, since a program may close descriptors that it does not know.
bool reserve(size_t first, size_t count) {
    static constinit std::array<char, block_size> zeros{};
    const int error = errno;
    const int file = open(path, O_WRONLY | O_CLOEXEC);
    bool is_whole = file >= 0;
    for (size_t block = first; is_whole && block < first + count; ++block)
        is_whole = pwrite(file, zeros.data(), block_size, static_cast<off_t>(block * block_size)) == block_size;
    // A network file system reports a lack of room only here.
    is_whole &= file >= 0 && close(file) == 0;
    errno = error;
    return is_whole;
}

bool take_block() {
    if (writer.spare_blocks == 0) {
        constexpr size_t most_at_once = 32;
        const size_t wanted = std::min({writer.blocks_taken + 1, most_at_once, most_blocks / 16 + 1});
        const size_t first = std::min(next_block.fetch_add(wanted), most_blocks);
        const size_t count = std::min(wanted, most_blocks - first);
        if (count == 0 || !reserve(first, count)) {
            is_full = true;
            return false;
        }
        writer.end = reinterpret_cast<Event*>(head) + first * events_per_block;
        writer.spare_blocks = count;
        writer.blocks_taken += count;
        constexpr int populate_for_writing = 23;  // since Linux 5.14
        madvise(writer.end, count * block_size, populate_for_writing);
    }
    --writer.spare_blocks;
    writer.next = std::exchange(writer.end, writer.end + events_per_block);
    *writer.next++ = {.tag = record::thread_id(), .type = Event::Type::thread};
    return true;
}

Event* take_events(size_t count) {
    if (is_full.load(std::memory_order_relaxed) || (writer.next + count > writer.end && !take_block()))
        return nullptr;
    return std::exchange(writer.next, writer.next + count);
}

void add_text(Event event, std::string_view text) {
    event.bytes = std::ssize(text);
    if (Event* room = take_events(2 + text.size() / sizeof(Event))) {
        *room = event;
        std::ranges::copy(text, reinterpret_cast<char*>(room + 1));
    }
}

int describe_module(dl_phdr_info* module, size_t /*size*/, void* address) {
    for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
        const uint64_t start = module->dlpi_addr + segment.p_vaddr;
        if (segment.p_type != PT_LOAD || word(address) - start >= segment.p_memsz)
            continue;
        char file[PATH_MAX];
        const char* real = realpath(*module->dlpi_name != '\0' ? module->dlpi_name : "/proc/self/exe", file);
        writer.modules.front() = {start, start + segment.p_memsz};
        add_text(
            {.start = start, .end = start + segment.p_memsz, .caller = module->dlpi_addr, .type = Event::Type::module},
            real != nullptr ? real : module->dlpi_name);
        return 1;
    }
    return 0;
}

void note_module(uint64_t address) {
    const auto holds = [&](const Writer::Range& range) { return address >= range.start && address < range.end; };
    if (std::ranges::any_of(writer.modules, holds))
        return;
    std::shift_right(writer.modules.begin(), writer.modules.end(), 1);
    writer.modules.front() = {address, address + 1};
    dl_iterate_phdr(describe_module, record::pointer<void>(address));
}

/// A launcher's name for the job. Hydra's is among the arguments of the proxy that has made the rank's socket.
uint64_t job_digest() {
    Digest digest;
    for (const char* name : {"SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID"})
        digest.add(std::getenv(name) != nullptr ? std::getenv(name) : "");
    ucred proxy{};
    socklen_t size = sizeof proxy;
    const char* socket = std::getenv("PMI_FD");
    if (socket == nullptr || getsockopt(std::atoi(socket), SOL_SOCKET, SO_PEERCRED, &proxy, &size) != 0)  // NOLINT
        return digest.add(memory.head.world_size == 1 ? getpid() : 0).value();
    char text[4096] = {};
    std::snprintf(text, sizeof text, "/proc/%d/cmdline", proxy.pid);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    const ssize_t length = read(file, text, sizeof text - 2);
    close(file);
    for (const char* each = text; each < text + length; each += std::strlen(each) + 1)
        if (const std::string_view option(each); option == "--control-port" || option == "--pgid")
            digest.add(each + option.size() + 1);
    return digest.value();
}

}  // namespace

constinit bool is_on = false;

uint64_t now() {
    return time_on(CLOCK_MONOTONIC);
}

void open_part() {
    const char* folder = std::getenv(folder_variable);
    const char* limit = std::getenv(limit_variable);
    if (folder == nullptr || limit == nullptr)
        return;
    // To write past the limit on a file's size would raise a signal.
    rlimit largest_file{};
    getrlimit(RLIMIT_FSIZE, &largest_file);
    const uint64_t share = std::strtoull(limit, nullptr, 10) / static_cast<uint64_t>(memory.head.world_size);
    most_blocks = std::min<uint64_t>(std::max(share, 2 * block_size), largest_file.rlim_cur) / block_size;
    std::snprintf(path, sizeof path, "%s/%d.XXXXXX", folder, memory.head.rank);
    const int file = most_blocks > 0 ? mkostemp(path, O_CLOEXEC) : -1;
    if (file < 0)
        return;
    void* mapping = mmap(nullptr, most_blocks * block_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapping == MAP_FAILED || !reserve(0, 1))
        return;
    head = static_cast<Head*>(mapping);
    *head = {.magic = Head::expected_magic,
             .job = job_digest(),
             .epoch = static_cast<int64_t>(time_on(CLOCK_REALTIME) - now()),
             .start = now(),
             .rank = memory.head.rank,
             .world_size = memory.head.world_size,
             .gap = memory.head.gap};
    gethostname(head->host, sizeof head->host - 1);
    is_on = true;
}

void note_gap(record::Gap gap) {
    if (is_on)
        head->gap = gap;
}

Event* add_call(const record::Call& call, const record::Scope* scope) {
    note_module(call.caller);
    Event* event = take_events(1);
    if (event == nullptr) {
        record::fetch_add(head->dropped, 1);
        return nullptr;
    }
    *event = {.start = now(),
              .caller = call.caller,
              .scope = scope != nullptr ? scope->identity : 0,
              .bytes = call.bytes,
              .peer = call.peer,
              .tag = call.tag,
              .function = call.function,
              .op = call.op,
              .type = Event::Type::call};
    return writer.last_call = event;
}

void add_effect(Event::Type type, const record::Scope& scope, int32_t peer, int32_t tag, int64_t bytes,
                uint64_t order) {
    const int32_t partner = record::world_rank_of(scope, peer);
    // Most of what tracing costs is in the pages that it fills.
    if (Event* call = writer.last_call; call != nullptr && call + 1 == writer.next && call->type == Event::Type::call &&
                                        call->order == 0 && call->scope == scope.identity && call->tag == tag &&
                                        (type == Event::Type::sent || type == Event::Type::received) && !is_full) {
        call->partner = partner;
        call->order = order;
        std::atomic_signal_fence(std::memory_order_release);
        call->type = type == Event::Type::sent ? Event::Type::sending_call : Event::Type::receiving_call;
    } else if (Event* event = take_events(1))
        *event = {.scope = scope.identity, .bytes = bytes, .order = order, .peer = partner, .tag = tag, .type = type};
}

void add_name(const record::Scope& scope) {
    if (is_on)
        add_text({.scope = scope.identity, .type = Event::Type::name}, scope.name);
}

}  // namespace mqdump::trace
