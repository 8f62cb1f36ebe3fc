#include "base/name.hpp"

#include <mutex>
#include <set>

namespace mqdump {

Name::Name(std::string_view text) {
    static std::mutex mutex;
    static std::set<std::string, std::less<>> all;
    if (text.empty())
        return;
    const std::lock_guard lock(mutex);
    const auto found = all.find(text);
    text_ = &*(found != all.end() ? found : all.emplace(text).first);
}

}  // namespace mqdump
