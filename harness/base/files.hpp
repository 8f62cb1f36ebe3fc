// Opening, reading and writing files, whose paths a target may have chosen.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <sys/types.h>

namespace mqdump {

namespace fs = std::filesystem;

/// An owned file descriptor.
class File {
public:
    File() = default;
    explicit File(int descriptor) : descriptor_(descriptor) {}
    File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, closed)) {}
    File& operator=(File&& other) noexcept {
        std::swap(descriptor_, other.descriptor_);
        return *this;
    }
    ~File();

    /// Not open, with errno set, unless `path` is a readable regular file.
    static File try_open(const fs::path& path);
    /// Throws Error.
    static File open(const fs::path& path);
    /// A file with no name, which goes away when closed.
    static File temporary();

    explicit operator bool() const { return descriptor_ != closed; }
    int descriptor() const { return descriptor_; }
    uint64_t size() const;
    /// Whether all of `out` could be filled.
    bool read_at(uint64_t offset, std::span<std::byte> out) const;
    /// Up to `count` bytes from the start.
    std::string head(size_t count) const;
    /// Returns false with errno set.
    bool write(std::string_view bytes) const;

private:
    static constexpr int closed = -1;  ///< what a system call returns in place of a descriptor

    int descriptor_ = closed;
};

/// Throws Error.
fs::path temporary_folder();

/// The contents of a file, such as one under /proc; none, with errno set, if it cannot be read.
std::optional<std::string> try_read_file(const fs::path& path, size_t limit = size_t{256} << 20);

/// Takes a text piece by piece.
using Sink = std::function<void(std::string_view)>;
/// Gives a sink a text that may be too long to hold.
using Text = std::function<void(const Sink&)>;

/// Replaces `path` whole or not at all. Pipes and devices are written directly.
void write_file(const fs::path& path, const Text& text, mode_t mode = 0666);
void write_file(const fs::path& path, std::string_view bytes, mode_t mode = 0666);

}  // namespace mqdump
