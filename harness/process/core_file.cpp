#include "process/core_file.hpp"

#include <csignal>
#include <cstring>

#include <sys/procfs.h>
#include <unistd.h>

#include "arch/processor.hpp"
#include "base/compression.hpp"
#include "base/error.hpp"

namespace mqdump {
namespace {

constexpr uint64_t largest_notes = 256 << 20;
constexpr uint64_t largest_unpacked = uint64_t{512} << 30;

template <class T>
T load(std::string_view bytes, size_t offset = 0) {
    T value;
    if (offset > bytes.size() || bytes.size() - offset < sizeof value)
        throw Error("its headers or notes are cut off or damaged; take the core again, with 'ulimit -c unlimited'");
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

void check_header(std::string_view head) {
    if (!head.starts_with(ELFMAG))
        throw Error("it is neither a core file nor a snapshot");
    const auto header = load<Elf64_Ehdr>(head);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != processor::elf_machine)
        throw Error("it is from another kind of processor; read it with an mqdump built for that one");
    if (header.e_type != ET_CORE)
        throw Error("it is a program or a library, not a core file; give the pid of a running job, or its cores");
}

uint64_t declared_size(const std::vector<Elf64_Phdr>& segments) {
    uint64_t size = 0;
    for (const Elf64_Phdr& segment : segments)
        if (uint64_t end = 0; segment.p_filesz > 0)
            size = __builtin_add_overflow(segment.p_offset, segment.p_filesz, &end) ? UINT64_MAX : std::max(size, end);
    return size;
}

/// Unpacks no more than the core's own headers declare, and leaves holes for zeros.
File unpacked(const File& packed) {
    constexpr size_t largest_head = sizeof(Elf64_Ehdr) + PN_XNUM * sizeof(Elf64_Phdr);
    std::string head;
    decompress_stream(packed, [&](std::string_view piece) { return head.append(piece).size() < largest_head; });
    check_header(head);
    // A count of segments that does not fit the header is among the section headers, which come last.
    constexpr uint64_t largest_sections = 128 << 20;
    const auto header = load<Elf64_Ehdr>(head);
    const uint64_t size = header.e_phnum == PN_XNUM ? std::min(header.e_shoff, largest_unpacked) + largest_sections
                                                    : declared_size(parse_head(head).segments);
    if (size > largest_unpacked)
        throw Error("it unpacks to more than the limit of {} GiB; unpack it with 'zstd -d'", largest_unpacked >> 30);

    File plain = File::temporary();
    uint64_t done = 0;
    const auto failure = [] {
        return Error("it cannot be unpacked ({}); set TMPDIR to a folder with more room", std::strerror(errno));
    };
    decompress_stream(packed, [&](std::string_view piece) {
        if (piece.find_first_not_of('\0') != std::string_view::npos &&
            (lseek(plain.descriptor(), static_cast<off_t>(done), SEEK_SET) < 0 || !plain.write(piece)))
            throw failure();
        return (done += piece.size()) < size;
    });
    if (ftruncate(plain.descriptor(), static_cast<off_t>(done)) != 0)
        throw failure();
    return plain;
}

/// NT_FILE: a count, a page size, three words for each mapping, then the paths.
std::vector<Mapping> parse_mappings(std::string_view note) {
    const auto count = load<uint64_t>(note);
    const auto page_size = load<uint64_t>(note, 8);
    std::vector<Mapping> mappings;
    for (uint64_t i = 0; i < count; ++i) {
        const auto [start, end, page] = load<std::array<uint64_t, 3>>(note, 16 + 24 * i);
        mappings.push_back({Address(start), Address(end), page * page_size, {}});
    }
    std::string_view paths = note.substr(16 + 24 * count);
    for (Mapping& mapping : mappings) {
        mapping.path = paths.substr(0, paths.find('\0'));
        paths.remove_prefix(std::min(paths.size(), mapping.path.size() + 1));
    }
    return mappings;
}

}  // namespace

CoreFile::CoreFile(File file, Binaries& binaries, const fs::path& sysroot)
    : Process(binaries, sysroot.empty() ? std::vector<fs::path>{"/"} : std::vector<fs::path>{sysroot, "/"}),
      file_(is_zstd(file.head(4)) ? unpacked(file) : std::move(file)), sysroot_(sysroot) {
    check_header(file_.head(sizeof(Elf64_Ehdr)));
    read_segments();
    if (threads_.empty() || mappings_.empty())
        throw Error("it does not list its threads and libraries; take the core again with gcore");
    set_modules(mappings_, entry_);
    read_environment();
}

void CoreFile::read_segments() {
    const ElfHandle elf = open_elf(file_, ELF_C_READ);
    const auto table = mqdump::read_segments(elf.get());
    if (!table || declared_size(*table) > file_.size())
        throw Error(
            "the core is cut off after {} bytes{}; take it again with 'ulimit -c unlimited' and enough disk space",
            file_.size(), table ? fmt::format(" of {}", declared_size(*table)) : "");

    uint64_t note_bytes = 0;
    for (const Elf64_Phdr& segment : *table) {
        if (segment.p_type == PT_LOAD && segment.p_filesz > 0)
            segments_.push_back(segment);
    }
    std::sort(segments_.begin(), segments_.end(),
              [](const Elf64_Phdr& a, const Elf64_Phdr& b) { return a.p_vaddr < b.p_vaddr; });
    for (const Elf64_Phdr& segment : *table) {
        if (segment.p_type != PT_NOTE)
            continue;
        if ((note_bytes += segment.p_filesz) > largest_notes)
            throw Error("its notes are larger than the limit of {} MiB", largest_notes >> 20);
        use_notes(read_notes(elf.get(), segment));
    }
}

// libelf finds the notes, and leaves their contents to us: elf_prstatus, elf_prpsinfo, siginfo_t and the rest.
void CoreFile::use_notes(const std::vector<Note>& notes) {
    Address vdso;
    std::optional<siginfo_t> signal;
    for (const auto& [type, owner, contents] : notes) {
        if (owner != "CORE")
            continue;
        if (type == NT_PRSTATUS) {
            const auto registers = load<user_regs_struct>(contents, offsetof(elf_prstatus, pr_reg));
            const auto status = load<elf_prstatus>(contents);
            threads_.push_back({.id = status.pr_pid,
                                .registers = processor::from_kernel(registers),
                                .blocked_signals = status.pr_sighold});
        } else if (type == NT_PRPSINFO) {
            const auto info = load<elf_prpsinfo>(contents);
            const std::string command(info.pr_psargs, strnlen(info.pr_psargs, sizeof info.pr_psargs));
            identity_.pid = info.pr_pid;
            identity_.program = command.substr(0, command.find(' '));
        } else if (type == NT_SIGINFO && !signal) {
            signal = load<siginfo_t>(contents);
        } else if (type == NT_FILE) {
            mappings_ = parse_mappings(contents);
        } else if (type == NT_AUXV) {
            for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= contents.size(); at += sizeof(Elf64_auxv_t))
                if (const auto entry = load<Elf64_auxv_t>(contents, at);
                    entry.a_type == AT_ENTRY || entry.a_type == AT_SYSINFO_EHDR)
                    (entry.a_type == AT_ENTRY ? entry_ : vdso) = Address(entry.a_un.a_val);
        }
    }
    if (vdso)
        mappings_.push_back({vdso, vdso + processor::vdso_size, 0, "[vdso]"});
    // A fault or an abort() means that the rank crashed. A signal from outside was sent to get this core.
    if (signal && signal->si_signo != SIGTRAP && signal->si_signo != SIGSTOP && signal->si_signo != SIGQUIT &&
        (signal->si_code > 0 || signal->si_pid == identity_.pid))
        identity_.fatal_signal = signal->si_signo;
}

void CoreFile::read_environment() {
    // A program that names `environ` has its own copy of that variable, and the C library's then stays null.
    for (Module& module : modules()) {
        const bool is_libc = module.path.filename().native().starts_with("libc.so") ||
                             module.path.filename().native().starts_with("libc-");
        const auto variable =
            is_libc || origin_of(module.start) == Origin::program ? find_symbol(module, "__environ") : std::nullopt;
        if (variable)
            environment_.merge(mqdump::read_environment(*this, *variable));
    }
    read_launcher_variables(environment_, identity_);
    identity_.host = host_in(environment_);
}

bool CoreFile::read_own(Address address, std::span<std::byte> out) {
    while (!out.empty()) {
        const auto after = std::upper_bound(segments_.begin(), segments_.end(), address.value(),
                                            [](uint64_t a, const Elf64_Phdr& segment) { return a < segment.p_vaddr; });
        if (after == segments_.begin())
            return false;
        const Elf64_Phdr& segment = *(after - 1);
        const uint64_t offset = address.value() - segment.p_vaddr;
        if (offset >= segment.p_filesz)
            return false;
        const size_t size = std::min<uint64_t>(out.size(), segment.p_filesz - offset);
        if (!file_.read_at(segment.p_offset + offset, out.first(size)))
            return false;
        out = out.subspan(size);
        address = address + static_cast<int64_t>(size);
    }
    return true;
}

// Cores leave out code and constants. Anything else that is missing stays unreadable, and is never taken for zeros.
bool CoreFile::read(Address address, std::span<std::byte> out) {
    if (read_own(address, out))
        return true;
    Module* module = module_at(address);
    const Binary* binary = module != nullptr ? binary_of(*module) : nullptr;
    return binary != nullptr && binary->elf().read_constant((address - module->bias).value(), out);
}

std::vector<AddressRange> CoreFile::anonymous_memory() {
    std::vector<AddressRange> ranges;
    for (const Elf64_Phdr& segment : segments_)
        if (const Address start(segment.p_vaddr); module_at(start) == nullptr)
            ranges.push_back({start, Address(segment.p_vaddr + segment.p_filesz)});
    return ranges;
}

std::vector<fs::path> CoreFile::candidates(const Module& module) const {
    if (!module.path.is_absolute())
        return {};
    if (sysroot_.empty())
        return {module.path};
    return {sysroot_ / module.path.relative_path(), sysroot_ / module.path.filename(), module.path};
}

std::string CoreFile::explain_missing(const Module& module, Missing missing) const {
    return fmt::format("{} {}; copy the job's own file into a folder and give that as --sysroot",
                       printable(module.path.native()),
                       missing == Missing::another_file ? "does not match the one in the core" : "is missing");
}

}  // namespace mqdump
