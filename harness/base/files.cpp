#include "base/files.hpp"

#include <array>
#include <cstring>
#include <random>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"

namespace mqdump {
namespace {

[[noreturn]] void fail(const char* action, const fs::path& path) {
    const char* reason = std::strerror(errno);
    throw Error("cannot {} {}: {}", action, printable(path.native()), reason);
}

}  // namespace

File::~File() {
    if (descriptor_ != closed) {
        const int saved = errno;
        close(descriptor_);
        errno = saved;
    }
}

File File::try_open(const fs::path& path) {
    // A target can name any path, so a device is not opened and a pipe is not waited for.
    struct stat status{};
    if (stat(path.c_str(), &status) != 0)
        return {};
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
        return {};
    }
    return File(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

File File::open(const fs::path& path) {
    File file = try_open(path);
    if (!file && errno == ESPIPE)
        throw Error("{} is a pipe or a device; save its contents to a file first", printable(path.native()));
    if (!file)
        fail("open", path);
    return file;
}

fs::path temporary_folder() {
    std::error_code failure;
    fs::path folder = fs::temp_directory_path(failure);
    if (failure)
        throw Error("there is no folder for temporary files; set TMPDIR to one that exists ({})", failure.message());
    return folder;
}

File File::temporary() {
    std::string name = temporary_folder() / "mqdump-XXXXXX";
    File file(mkostemp(name.data(), O_CLOEXEC));
    if (!file)
        fail("create", name);
    unlink(name.c_str());
    return file;
}

uint64_t File::size() const {
    struct stat status{};
    return fstat(descriptor_, &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
}

bool File::read_at(uint64_t offset, std::span<std::byte> out) const {
    while (!out.empty()) {
        const ssize_t got = pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
        if (got <= 0)
            return false;
        out = out.subspan(static_cast<size_t>(got));
        offset += static_cast<uint64_t>(got);
    }
    return true;
}

std::string File::head(size_t count) const {
    std::string bytes(std::min<uint64_t>(count, size()), '\0');
    return read_at(0, std::as_writable_bytes(std::span(bytes))) ? bytes : std::string();
}

bool File::write(std::string_view bytes) const {
    while (!bytes.empty()) {
        const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR)
            return false;
        bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(written, 0)));
    }
    return true;
}

std::optional<std::string> try_read_file(const fs::path& path, size_t limit) {
    const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file)
        return std::nullopt;
    std::string text;
    std::array<char, 16384> piece;
    while (text.size() <= limit) {
        const ssize_t got = read(file.descriptor(), piece.data(), piece.size());
        if (got < 0)
            return std::nullopt;
        if (got == 0)
            break;
        text.append(piece.data(), static_cast<size_t>(got));
    }
    return text;
}

void write_file(const fs::path& path, const Text& text, mode_t mode) {
    const auto write_to = [&](const File& file) {
        if (!file)
            fail("write", path);
        text([&](std::string_view piece) {
            if (!file.write(piece))
                fail("write", path);
        });
    };
    std::error_code ignored;
    if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
        return write_to(File(open(path.c_str(), O_WRONLY | O_CLOEXEC)));
    const fs::path resolved = fs::weakly_canonical(path, ignored);
    const fs::path& destination = resolved.empty() ? path : resolved;
    // A file that its owner has made private stays so.
    if (struct stat old{}; stat(destination.c_str(), &old) == 0)
        mode &= old.st_mode;
    const fs::path draft =
        destination.parent_path() / fmt::format(".mqdump-{}-{:x}.part", getpid(), std::random_device()());
    const File file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    try {
        write_to(file);
        if (fdatasync(file.descriptor()) != 0 || rename(draft.c_str(), destination.c_str()) != 0)
            fail("write", path);
    } catch (...) {
        if (file)
            unlink(draft.c_str());
        throw;
    }
}

void write_file(const fs::path& path, std::string_view bytes, mode_t mode) {
    write_file(path, [&](const Sink& sink) { sink(bytes); }, mode);
}

}  // namespace mqdump
