#include "record/imports.hpp"

#include <algorithm>
#include <cerrno>

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "record/memory.hpp"

namespace mqdump::record {
namespace {

/// Those of libmpi.
constinit Word library_start = 0;
constinit Word library_end = 0;
constinit std::atomic<bool> follows_profiling_names = false;

class Module {
public:
    explicit Module(const dl_phdr_info& info)
        : bias_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum), path_(info.dlpi_name) {
        const char* slash = std::strrchr(path_, '/');
        name_ = slash != nullptr ? slash + 1 : path_;
    }
    Module(const Module&) = delete;
    Module& operator=(const Module&) = delete;
    ~Module() {
        if (handle_ != nullptr)
            dlclose(handle_);
    }

    void adjust() {
        if (name_.starts_with("mca_") || name_.starts_with("libmca_") || name_ == library_name)
            return;
        if (follows_profiling_names)
            if (const ElfW(Phdr)* code = segment_at(word(find_next("PMPI_Init")), PT_LOAD)) {
                library_start = bias_ + code->p_vaddr;
                library_end = library_start + code->p_memsz;
                return;
            }
        const auto* symbols = at<ElfW(Sym)>(DT_SYMTAB);
        const char* names = at<char>(DT_STRTAB);
        for (const auto& [table, size] : {std::pair(DT_RELA, DT_RELASZ), {DT_JMPREL, DT_PLTRELSZ}})
            for (const ElfW(Rela) & each : std::span(at<ElfW(Rela)>(table), dynamic(size) / sizeof(ElfW(Rela)))) {
                const ElfW(Sym) & import = symbols[ELF64_R_SYM(each.r_info)];
                const char* name = names + import.st_name;
                void*& slot = *pointer<void*>(bias_ + each.r_offset);
                if (std::strncmp(name, "MPI_", 4) == 0 || std::strncmp(name, "mpi_", 4) == 0)
                    hide_recorder(name, slot, ELF64_ST_BIND(import.st_info) == STB_WEAK && table == DT_RELA);
                else if (follows_profiling_names && import.st_shndx == SHN_UNDEF && std::strncmp(name, "PMPI_", 5) == 0)
                    follow(find_wrapper(name), slot);
            }
    }

private:
    bool holds(const void* address) const { return segment_at(word(address), PT_LOAD) != nullptr; }

    /// In this module and those that it needs. Opening it also waits for a thread that is still loading it.
    void* find(const char* name) {
        if (handle_ == nullptr && *path_ != '\0')
            handle_ = dlopen(path_, RTLD_LAZY | RTLD_NOLOAD);
        return handle_ != nullptr ? look_up(handle_, name) : nullptr;
    }

    void hide_recorder(const char* name, void*& slot, bool may_be_null) {
        if (look_up(RTLD_NEXT, name) != nullptr || !is_recorders(look_up(RTLD_DEFAULT, name)))
            return;
        if (void* own = find(name); own != nullptr ? find("PMPI_Init") == nullptr : may_be_null)
            set(slot, own);
    }

    void follow(const Wrapper* wrapper, void*& slot) {
        if (wrapper == nullptr || !bind_library())
            return;
        const bool is_tool = holds(find(wrapper->name()));
        if (name_.starts_with("libmpi") &&
            (name_.contains("fort") || name_.contains("_mpifh") || name_.contains("_usempi")))
            set(slot, wrapper->past_tools);
        else if (!is_tool || holds(look_up(RTLD_DEFAULT, wrapper->name())))
            note_gap(Gap::bypassed);
    }

    void set(void*& slot, void* value) const {
        const auto page_size = static_cast<Word>(getpagesize());
        void* page = pointer<void>(word(static_cast<void*>(&slot)) & -page_size);
        // The loader protects only whole pages of that segment.
        const bool is_protected = segment_at(word(page) + page_size - 1, PT_GNU_RELRO) != nullptr;
        if (slot == value)
            return;
        if (mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)
            return note_gap(Gap::bypassed);
        slot = value;
        if (is_protected)
            mprotect(page, page_size, PROT_READ);
    }

    const ElfW(Phdr) * segment_at(Word address, uint32_t type) const {
        const auto found = std::ranges::find_if(segments_, [&](const ElfW(Phdr) & each) {
            return each.p_type == type && address - (bias_ + each.p_vaddr) < each.p_memsz;
        });
        return found != segments_.end() ? &*found : nullptr;
    }

    Word dynamic(int64_t tag) const {
        const auto segment = std::ranges::find(segments_, uint32_t{PT_DYNAMIC}, &ElfW(Phdr)::p_type);
        for (auto* entry = segment != segments_.end() ? pointer<ElfW(Dyn)>(bias_ + segment->p_vaddr) : nullptr;
             entry != nullptr && entry->d_tag != DT_NULL; ++entry)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
        return 0;
    }

    /// The loader has usually added the bias to these addresses already.
    template <class T>
    const T* at(int64_t tag) const {
        const Word address = dynamic(tag);
        return pointer<T>(address < bias_ ? bias_ + address : address);
    }

    Word bias_;
    std::span<const ElfW(Phdr)> segments_;
    const char* path_;
    std::string_view name_;
    void* handle_ = nullptr;
};

/// One module at a time, since no function of the loader's may be called while it lists them.
struct Search {
    size_t left;
    dl_phdr_info found;

    static int step(dl_phdr_info* module, size_t /*size*/, void* argument) {
        Search& search = *static_cast<Search*>(argument);
        search.found = *module;
        return search.left-- == 0 ? 1 : 0;
    }
};

[[gnu::constructor]] void on_load() {
    adjust_imports();
}

/// A program that looks a function up in MPI's own library, as Python's ctypes does, then calls it past the recorder.
/// Returns false if the search would find a wrapper with nothing behind it.
bool prepare_search(void* handle, const char* name) {
    if (handle != RTLD_DEFAULT)
        adjust_imports();
    if (name == nullptr || (name[0] != 'M' && name[0] != 'P') || find_wrapper(name) == nullptr)
        return true;
    void* found = look_up(handle, name);
    if (found != nullptr && !is_recorders(found))
        note_gap(Gap::bypassed);
    return !is_recorders(found) || find_next(name) != nullptr;
}

}  // namespace

void adjust_imports() {
    static constinit std::atomic_flag is_busy;
    static constinit struct {
        size_t modules;
        uint64_t loads;
        uint64_t unloads;
        bool has_followed;
    } seen{};
    // To wait for another thread could deadlock with the loader's own lock.
    if (is_busy.test_and_set(std::memory_order_acquire))
        return;
    const int error = errno;
    Search search{};
    dl_iterate_phdr(Search::step, &search);
    const bool follows = follows_profiling_names;
    if (search.found.dlpi_subs != seen.unloads || follows != seen.has_followed)
        seen = {.unloads = search.found.dlpi_subs, .has_followed = follows};
    if (std::exchange(seen.loads, search.found.dlpi_adds) != search.found.dlpi_adds)
        for (; search.left = seen.modules, dl_iterate_phdr(Search::step, &search) != 0; ++seen.modules)
            Module(search.found).adjust();
    errno = error;
    is_busy.clear(std::memory_order_release);
}

void follow_profiling_names() {
    follows_profiling_names = true;
    adjust_imports();
}

bool is_in_mpi_library(Word address) {
    return address >= library_start && address < library_end;
}

}  // namespace mqdump::record

// What the C library's finds depends on who has called it, so this must leave no frame. Sanitizers search with
// RTLD_NEXT before anything else can run.
extern "C" [[gnu::visibility("default")]] void* dlsym(void* handle, const char* name) noexcept {
    using namespace mqdump::record;
    const bool exists = handle == RTLD_NEXT || prepare_search(handle, name);
    [[clang::musttail]] return real_dlsym()(handle, exists ? name : "MPI function that the library lacks");
}
