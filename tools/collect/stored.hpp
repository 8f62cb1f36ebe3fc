// Reading ranks from files.
#pragma once

#include "collect/source.hpp"
#include "snapshot/snapshot.hpp"

namespace mqdump {

/// Core files, snapshots, and folders of them.
class StoredSource final : public Source {
public:
    StoredSource(const TargetOptions& options, Context& context);

    Look look(Depth depth) override;
    bool is_live() const override { return false; }
    const std::vector<fs::path>& files() const { return files_; }

private:
    void add_file(const fs::path& path, Depth depth, Look& look);
    void add_core(File file, Depth depth, Look& look);

    Context& context_;
    fs::path sysroot_;
    std::vector<fs::path> files_;
};

/// Has the plug-in read a rank's queues again, from the recording.
Rank replay(const Plugin& plugin, const RankSnapshot& snapshot, Transports* transports = nullptr);

}  // namespace mqdump
