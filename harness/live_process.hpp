#pragma once

#include "process.hpp"

namespace mqdump {

/// A running process on this host. Reading does not stop it.
class LiveProcess final : public Process {
public:
    /// Throws Error if there is no such process, or we may not look at it.
    LiveProcess(pid_t pid, Binaries& binaries);

    pid_t pid() const { return identity_.pid; }
    /// Throws Error, naming the setting at fault, if we may not read its memory.
    void require_access();
    bool read(Address address, std::span<std::byte> out) override;

    /// Bytes that its TCP sockets have carried; none if the kernel will not tell.
    std::optional<uint64_t> tcp_traffic() const;

private:
    std::vector<fs::path> candidates(const Module& module) const override;
    bool read_own(Address address, std::span<std::byte> out) override { return read(address, out); }
    std::string explain_missing(const Module& module, bool found_another) const override;
};

std::string host_name();

/// Why we may not trace `pid`, and what to do about it.
std::string explain_denial(pid_t pid);

}  // namespace mqdump
