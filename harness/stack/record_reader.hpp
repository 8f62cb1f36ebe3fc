// Reading what the recorder has kept in a process.
#pragma once

#include "base/target.hpp"
#include "records/record.hpp"
#include "stack/code.hpp"

namespace mqdump {

/// A copy of a process's record, which can be decoded once the process runs again.
class RecordCopy {
public:
    enum class Extent : uint8_t { progress, everything };

    RecordCopy() = default;
    /// `address` is null if the recorder is not loaded.
    RecordCopy(Target& memory, Address address, Extent extent);

    /// Null if there is no record, or none that this release can read.
    std::shared_ptr<const Record> decode(Code& code) const;

private:
    class Decoder;

    record::Head head_{};
    uint64_t progress_ = 0;
    std::unique_ptr<record::Memory> memory_;
    /// What `memory_` points to, by address.
    std::map<uint64_t, std::vector<mqdump_run>> groups_;
    std::map<uint64_t, std::vector<MpiHandle>> awaited_;
};

}  // namespace mqdump
