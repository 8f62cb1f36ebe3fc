// The input is parsed as a layout file. A checksum stops nearly all of those, so it also changes numbers in a real one.

#include <cstring>

#include "fuzz/fuzz.hpp"
#include "layout/layout.hpp"
#include "stack/calls.hpp"
#include "unit/captured.hpp"

using namespace mqdump;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static const std::array subjects = {test::load_captured("ucx-learned")[1],
                                        test::load_captured("ch4-mixed-learned")[1]};
    try {
        CallSites(LayoutFile::parse({reinterpret_cast<const char*>(data), size}), Address());
    } catch (const BadLayoutFile&) {
    }

    RankSnapshot snapshot = subjects[size % subjects.size()];
    LayoutFile file = LayoutFile::parse(snapshot.layout);
    Layout layout(file);
    for (size_t at = 0; at + 10 <= std::min<size_t>(size, 60); at += 10) {
        int64_t value = 0;
        std::memcpy(&value, data + at + 2, sizeof value);
        layout.set(all_fields[data[at] % std::size(all_fields)].field,
                   data[at + 1] == 0 ? std::nullopt : std::optional(value >> data[at + 1] % 64));
    }
    layout.store_in(file);
    snapshot.layout = file.text();
    test::report_on({replay(test::own_plugin(), snapshot)});
    return 0;
}
