#pragma once

#include "base/files.hpp"
#include "snapshot/snapshot.hpp"

namespace mqdump::test {

/// The committed snapshots, each of a planted job on another transport.
inline const std::vector<std::string> captured_names = {
    "ch3-types",   "ch3-debugger-lists", "ch4-types",    "ch4-mixed-learned", "ucx-learned",
    "tcp-learned", "ch4-mixed-counters", "tcp-counters", "ob1-learned",       "ch4-debugger-lists"};

fs::path captured_path(const std::string& name, const char* extension);
std::vector<RankSnapshot> load_captured(const std::string& name);

/// A cache folder of its own, holding one layout, for as long as this lives.
class CachedLayout {
public:
    explicit CachedLayout(const std::string& text);
    CachedLayout(const CachedLayout&) = delete;
    CachedLayout& operator=(const CachedLayout&) = delete;
    ~CachedLayout();

    const fs::path& path() const { return path_; }

private:
    fs::path folder_;
    fs::path path_;
};

}  // namespace mqdump::test
