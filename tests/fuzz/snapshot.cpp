// The input is a snapshot file, or the uncompressed contents of one rank's frame.

#include "fuzz/fuzz.hpp"

using namespace mqdump;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    const auto use = [](const RankSnapshot& snapshot) { test::report_on({replay(test::own_plugin(), snapshot)}); };
    if (is_snapshot(bytes))
        decode_snapshot(bytes, use);
    else
        use(decode_rank(bytes));
    return 0;
} catch (const Error&) {
    return 0;
}
