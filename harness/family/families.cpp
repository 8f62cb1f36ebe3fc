#include "family/families.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace mqdump {

std::span<const Family* const> families() {
    // The one that is assumed comes last.
    static const std::array all = {&open_mpi_family(), &mpich_family()};
    return all;
}

const Family& family_of(const std::function<bool(const char*)>& defines) {
    return **std::ranges::find_if(families().begin(), families().end() - 1,
                                  [&](const Family* family) { return defines(family->own_symbol); });
}

const Family& family_of(Target& process) {
    return family_of([&](const char* symbol) { return process.find_symbol(symbol).has_value(); });
}

const Family* family_named(std::string_view name) {
    const auto found = std::ranges::find(families(), name, &Family::name);
    return found == families().end() ? nullptr : *found;
}

bool is_named_like_mpi(std::string_view file_name) {
    for (const Family* family : families())
        for (const std::string_view library : family->files.libraries)
            if (file_name.starts_with(library.contains('.') ? library.substr(0, library.find('.') + 1) : library))
                return true;
    return false;
}

bool is_named_for_standard_abi(std::string_view file_name) {
    return file_name.starts_with("libmpi_abi.");
}

Environment layout_settings(const Family& family, const Environment& environment) {
    static const std::set<std::string_view> of_transports = {"UCX_PROTO_ENABLE", "UCX_RNDV_THRESH", "UCX_RNDV_SCHEME",
                                                             "UCX_ZCOPY_THRESH", "FI_PROVIDER"};
    // These take names and numbers. A value that could be a path is dropped all the same.
    const auto is_plain = [](unsigned char c) {
        return std::isalnum(c) != 0 || std::string_view("_,;:^-+").find(static_cast<char>(c)) != std::string::npos;
    };
    Environment settings;
    for (const auto& [name, value] : environment)
        if ((of_transports.contains(name) || family.settings.affects_layout(name)) && value.size() < 256 &&
            std::ranges::all_of(value, is_plain))
            settings.emplace(name, value);
    return settings;
}

}  // namespace mqdump
