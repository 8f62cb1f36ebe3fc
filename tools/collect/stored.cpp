#include "collect/stored.hpp"

#include <sys/stat.h>

#include "base/compression.hpp"
#include "base/error.hpp"
#include "collect/inspector.hpp"
#include "process/core_file.hpp"

namespace mqdump {
namespace {

/// The command that decompresses a file with these first bytes, in a format that we do not read; null for any other.
const char* unpacker_for(std::string_view head) {
    constexpr std::pair<std::string_view, const char*> packers[] = {
        {"\x04\x22\x4d\x18", "lz4 -d"}, {"\xfd\x37\x7a\x58", "xz -d"}, {"\x1f\x8b", "gunzip"}, {"BZh", "bunzip2"}};
    for (const auto& [magic, command] : packers)
        if (head.starts_with(magic))
            return command;
    return nullptr;
}

/// A folder of cores usually holds the program and its output as well.
bool looks_like_a_target(const fs::path& path) {
    const File file = File::try_open(path);
    const std::string name = path.filename();
    const std::string head = file ? file.head(sizeof(Elf64_Ehdr)) : "";
    constexpr size_t type = offsetof(Elf64_Ehdr, e_type);
    if (head.starts_with(ELFMAG))
        return head.size() <= type || head[type] == ET_CORE;
    const bool is_named_core = name == "core" || name.starts_with("core.") || name.ends_with(".core");
    return is_snapshot(head) || (is_named_core && (head.empty() || is_zstd(head) || unpacker_for(head) != nullptr));
}

}  // namespace

StoredSource::StoredSource(const TargetOptions& options, Context& context)
    : context_(context), sysroot_(options.sysroot) {
    for (const fs::path target : options.targets) {
        std::error_code failure;
        if (!fs::is_directory(target, failure)) {
            File::open(target);
            files_.push_back(target);
            continue;
        }
        const auto before = std::ssize(files_);
        for (const auto& entry : fs::directory_iterator(target, failure))
            if (entry.is_regular_file(failure) && looks_like_a_target(entry.path()))
                files_.push_back(entry.path());
        if (std::ssize(files_) == before)
            throw Error("{} holds no core file or snapshot{}", printable(target.native()),
                        failure ? " that can be read" : "");
        std::sort(files_.begin() + before, files_.end());
    }
}

Look StoredSource::look(Depth depth) {
    Look look;
    for (const fs::path& path : files_) {
        const size_t before = look.ranks.size();
        try {
            add_file(path, depth, look);
        } catch (const Error& error) {
            look.problems.push_back(fmt::format("{}: {}", printable(path.native()), error.what()));
        }
        for (Rank& rank : std::span(look.ranks).subspan(before))
            rank.source = path;
    }
    return look;
}

void StoredSource::add_file(const fs::path& path, Depth depth, Look& look) {
    File file = File::open(path);
    const std::string head = file.head(32);
    if (head.empty())
        throw Error("it is empty; if it should be a core, take it again with 'ulimit -c unlimited'");
    if (const char* command = unpacker_for(head))
        throw Error("it is compressed; unpack it with '{}' first", command);
    if (!is_snapshot(head))
        return add_core(std::move(file), depth, look);
    decode_snapshot(file.head(file.size()), [&](const RankSnapshot& snapshot) {
        look.ranks.push_back(replay(context_.plugin, snapshot));
        if (!look.provenance || look.provenance->library.empty())
            look.provenance = {snapshot.time, snapshot.library};
        if (keeps_reads(depth) && snapshot.process.pid != 0)
            look.encoded_ranks.push_back(encode_rank(snapshot));
    });
}

void StoredSource::add_core(File file, Depth depth, Look& look) {
    struct stat status{};
    fstat(file.descriptor(), &status);
    CoreFile core(std::move(file), context_.binaries, sysroot_);
    try {
        if (core.mpi_module() == nullptr)
            throw Error("it is a core of {}, which had loaded no MPI library; give the cores of the ranks",
                        printable(core.identity().program));
    } catch (const Error& error) {
        if (core.identity().launcher_rank == unknown)
            throw;
        look.ranks.push_back(bare_rank(core.identity(), Phase::unread, error.what()));
        if (keeps_reads(depth))
            look.encoded_ranks.push_back(snapshot_of_bare(look.ranks.back()));
        return;
    }
    Inspector inspector(context_, core, [&] { return ProbePlan::for_core(core); }, depth);
    Rank rank;
    do {
        inspector.read_queues(depth);
        rank = inspector.finish(core.threads());
    } while (inspector.learn_if_useful(rank));
    if (keeps_reads(depth))
        look.encoded_ranks.push_back(inspector.snapshot(rank, status.st_mtime));
    look.ranks.push_back(std::move(rank));
}

Rank replay(const Plugin& plugin, const RankSnapshot& snapshot, Transports* transports) {
    Rank rank = bare_rank(snapshot.process, snapshot.phase, printable_message(snapshot.problem));
    rank.world = snapshot.world;
    rank.threads = snapshot.threads;
    if (snapshot.phase == Phase::running)
        try {
            Session session(plugin, *snapshot.recording, snapshot.process.launcher_rank);
            if (plugin.has_extension())
                session.use_layout(snapshot.layout);
            session.refresh();
            session.fill(rank);
            if (transports != nullptr && rank.phase == Phase::running)
                *transports = session.transports();
            if (rank.problem.empty())
                rank.problem = printable_message(snapshot.problem);
        } catch (const Error& error) {
            rank.phase = Phase::unread;
            rank.problem = error.what();
        }
    attach_record(rank, snapshot.record);
    return rank;
}

}  // namespace mqdump
