#include "process/process.hpp"

#include <map>

#include "base/error.hpp"
#include "base/installation.hpp"
#include "process/memory_image.hpp"

namespace mqdump {
namespace {

constexpr uint64_t page_size = 4096;

const Elf64_Phdr* first_loaded(const std::vector<Elf64_Phdr>& segments) {
    const auto found = std::ranges::find_if(segments, [](const Elf64_Phdr& s) { return s.p_type == PT_LOAD; });
    return found == segments.end() ? nullptr : &*found;
}

int64_t bias_of(const Module& module, const std::vector<Elf64_Phdr>& segments) {
    const Elf64_Phdr* first = first_loaded(segments);
    return module.start - Address(first != nullptr ? first->p_vaddr - first->p_offset : 0);
}

/// Whether a file is the one whose first page the process holds. Stripping changes only the ELF header there.
bool matches(const ElfFile& elf, std::string_view first_page, const std::string& build_id) {
    if (first_page.empty())
        return true;
    if (!build_id.empty())
        return build_id == elf.build_id();
    const Elf64_Phdr* first = first_loaded(elf.segments());
    const size_t size = first == nullptr ? 0 : std::min({first->p_filesz, first_page.size(), elf.bytes().size()});
    return size > sizeof(Elf64_Ehdr) &&
           first_page.substr(0, size).ends_with(elf.bytes().substr(sizeof(Elf64_Ehdr), size - sizeof(Elf64_Ehdr)));
}

}  // namespace

void Process::set_modules(const std::vector<Mapping>& mappings, Address entry) {
    constexpr std::string_view deleted = " (deleted)";
    constexpr int64_t largest_page = 1 << 16;
    const auto continues = [&](const Module& module, const Mapping& mapping) {
        // Segments that are aligned for large pages leave gaps, where the kernel may put other things.
        const bool is_near = mapping.start - module.end <= 2 * largest_page;
        if (mapping.offset != 0)
            return is_near || &module == &modules_.back();
        // Several segments can start in a file's first page, if pages are large or the linker is lld.
        std::array<char, SELFMAG> magic{};
        return is_near && module.first_mapping_end - module.start <= largest_page &&
               read_own(module.start, std::as_writable_bytes(std::span(magic))) && std::string_view(magic) == ELFMAG;
    };
    std::map<std::string_view, size_t> latest;  // by path
    for (const Mapping& mapping : mappings) {
        if (const auto found = latest.find(mapping.path);
            found != latest.end() && continues(modules_[found->second], mapping)) {
            modules_[found->second].end = mapping.end;
        } else if (mapping.offset == 0) {
            const bool is_deleted = mapping.path.ends_with(deleted);
            latest[mapping.path] = modules_.size();
            modules_.push_back({.path = mapping.path.substr(0, mapping.path.size() - (is_deleted ? deleted.size() : 0)),
                                .start = mapping.start,
                                .end = mapping.end,
                                .first_mapping_end = mapping.end});
        }
    }
    // Loaded code has several mappings. A file with only one is data, shared memory or a device, and must not be read.
    std::erase_if(modules_, [](const Module& module) {
        return module.end == module.first_mapping_end && module.path != "[vdso]";
    });
    program_ = module_at(entry);
}

Module* Process::module_at(Address address) {
    Module* innermost = nullptr;
    for (Module& module : modules_)
        if (address >= module.start && address < module.end &&
            (innermost == nullptr || module.start > innermost->start))
            innermost = &module;
    return innermost;
}

Binary* Process::binary_of(Module& module) {
    if (std::exchange(module.opened, true))
        return module.binary.get();
    std::string first_page(page_size, '\0');
    if (!read_own(module.start, std::as_writable_bytes(std::span(first_page))))
        first_page.clear();
    const ElfHead head = parse_head(first_page);

    Missing missing = Missing::no_file;
    for (const fs::path& path : candidates(module)) {
        const auto binary = binaries_.open(File::try_open(path), module.path, roots_);
        if (binary && matches(binary->elf(), first_page, head.build_id)) {
            module.binary = binary;
            module.found_at = path;
            break;
        }
        if (binary)
            missing = Missing::another_file;
    }
    // The file may have been replaced since it was loaded, and the kernel's vDSO never had one.
    const auto rebuild = [&] {
        return rebuild_image(module, head.segments, bias_of(module, head.segments),
                             std::bind_front(&Process::read_own, this));
    };
    if (!module.binary && !head.segments.empty())
        module.binary = binaries_.open(first_page, rebuild, module.path, roots_);

    if (module.binary)
        module.bias = bias_of(module, module.binary->elf().segments());
    else
        module.problem = explain_missing(module, missing);
    return module.binary.get();
}

Module* Process::mpi_module() {
    if (mpi_)
        return *mpi_;
    const auto holds_mpi = [&](Module& module) {
        const Binary* binary = binary_of(module);
        if (binary == nullptr && is_named_like_mpi(module.path.filename().native()))
            throw Error("{}", module.problem);
        const auto defines = [&](const char* name) {
            return &module == program_ ? find_symbol(module, name).has_value()
                                       : binary->elf().dynamic_symbols().address_of(name).has_value();
        };
        return binary != nullptr && (defines("PMPI_Init") || defines("PMPI_Init_thread"));
    };
    // Nearly always the name gives it away, and no other file need be opened.
    for (const bool by_name : {true, false})
        for (Module& module : modules_)
            if (is_named_like_mpi(module.path.filename().native()) == by_name && holds_mpi(module))
                return *(mpi_ = &module);
    if (program_ != nullptr && binary_of(*program_) == nullptr)
        throw Error("{}", program_->problem);
    return *(mpi_ = nullptr);
}

std::optional<Address> Process::find_symbol(Module& module, const std::string& name) {
    Binary* binary = binary_of(module);
    const auto address = binary != nullptr ? binary->find_symbol(name) : std::nullopt;
    return address ? std::optional(Address(*address) + module.bias) : std::nullopt;
}

std::optional<Address> Process::find_symbol(const std::string& name) {
    if (Module* mpi = mpi_module())
        if (const auto address = find_symbol(*mpi, name))
            return address;
    for (Module& module : modules_)
        if (const std::string& path = module.path.native(); path.contains("/libucp.") || path.contains("/libfabric.") ||
                                                            path.contains("/libpython3") ||
                                                            path.contains("/libmqdump-record"))
            if (const auto address = find_symbol(module, name))
                return address;
    return program_ != nullptr ? find_symbol(*program_, name) : std::nullopt;
}

const StructType* Process::find_type(const std::string& name) {
    Module* mpi = mpi_module();
    return mpi != nullptr ? mpi->binary->find_type(name) : nullptr;
}

std::optional<int> Process::size_of(const std::string& type) {
    const StructType* found = find_type(type);
    return found != nullptr ? std::optional(found->size) : std::nullopt;
}

std::optional<int> Process::offset_of(const std::string& type, const std::string& member) {
    const StructType* found = find_type(type);
    if (found == nullptr || !found->member_offsets.contains(member))
        return std::nullopt;
    return found->member_offsets.at(member);
}

Unwinder& Process::unwinder() {
    if (unwinder_)
        return *unwinder_;
    static const auto open = reinterpret_cast<decltype(&mqdump_open_unwinder)>(
        private_library_function("libmqdump-stacks.so", "mqdump_open_unwinder"));
    std::vector<MappedModule> mapped;
    mapped.reserve(modules_.size());
    for (Module& module : modules_)
        mapped.push_back({module.start, module.end, [this, &module] {
                              const Binary* binary = binary_of(module);
                              return binary != nullptr ? &binary->elf().file() : nullptr;
                          }});
    unwinder_.reset(open(&mapped));
    return *unwinder_;
}

Address Process::function_start(Address address) {
    Module* module = module_at(address);
    const Binary* binary = module != nullptr ? binary_of(*module) : nullptr;
    const auto start =
        binary != nullptr ? binary->elf().function_start((address - module->bias).value()) : std::nullopt;
    return start ? Address(*start) + module->bias : Address();
}

Frame Process::describe(Address address) {
    Module* module = module_at(address);
    if (module == nullptr)
        return {.offset = address.value()};
    Frame frame{.module = module->path.filename(), .offset = static_cast<uint64_t>(address - module->start)};
    if (Binary* binary = binary_of(*module)) {
        frame.offset = (address - module->bias).value();
        frame.function = binary->function_at(frame.offset);
    }
    return frame;
}

std::vector<Frame> Process::describe_in_source(Address address) {
    const Frame function = describe(address);
    Module* module = module_at(address);
    std::vector<Frame> frames;
    if (module != nullptr && module->binary)
        for (const SourceLine& line : module->binary->lines_at(function.offset))
            frames.push_back({.function = line.function,
                              .module = function.module,
                              .offset = function.offset,
                              .file = line.file,
                              .line = line.line,
                              .is_inlined = true});
    if (frames.empty())
        return {function};
    frames.back().function = function.function;
    frames.back().is_inlined = false;
    return frames;
}

std::string Process::module_path(Address address) {
    const Module* module = module_at(address);
    return module != nullptr ? module->path.native() : "";
}

File Process::open_file(const fs::path& path) {
    for (const fs::path& root : roots_)
        if (File file = path.is_absolute() ? File::try_open(root / path.relative_path()) : File())
            return file;
    return {};
}

const python::Interpreter* Process::interpreter() {
    if (!interpreter_)
        interpreter_.emplace(python::Interpreter::find(*this));
    return *interpreter_ ? &**interpreter_ : nullptr;
}

Origin Process::origin_of(Address address) {
    Module* module = module_at(address);
    if (module == nullptr)
        return Origin::library;
    if (module == program_)
        return Origin::program;
    if (module == mpi_.value_or(nullptr))
        return Origin::mpi;
    if (!module->origin)
        module->origin = origin_of_library(module->path.filename().native(), [&](const char* symbol) {
            const Binary* binary = binary_of(*module);
            return binary != nullptr && binary->elf().dynamic_symbols().address_of(symbol).has_value();
        });
    return *module->origin;
}

}  // namespace mqdump
