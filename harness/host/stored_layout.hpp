// The learned layout that the command or gdb hands to the plug-in. Left to itself, the plug-in joins all of a library's
// files, since it cannot tell a process's settings.
#pragma once

#include "base/environment.hpp"
#include "host/session.hpp"
#include "mqdump/layout_store.hpp"

namespace mqdump {

struct StoredLayout {
    static constexpr const char* verified = "checks.verified";
    /// It rises when the probe comes to learn more.
    static constexpr const char* edition = "checks.edition";
    static constexpr int64_t latest_edition = 3;

    fs::path path;  ///< empty if it could not be saved
    LayoutFile file;
    std::string text = file.text();

    /// False for one from a release that learned less, or made fewer checks.
    bool is_current() const { return file.find(verified) && file.find(edition) >= latest_edition; }
    /// Whether a verdict may rest on it.
    bool is_verified() const { return file.find(verified) == 1; }
};

/// The name of the file for this process's library under these settings.
std::string layout_name(Target& process, const LibraryFacts& library, const Environment& settings,
                        std::string_view build_id);

/// The library's first sound file of this name or, with no name, of any. The user is told of each one that is not
/// sound.
std::optional<StoredLayout> find_layout(const LibraryFacts& library, const std::optional<std::string>& name);

}  // namespace mqdump
