// Stands in for libFuzzer: runs each file that it is given once.

#include "fuzz/fuzz.hpp"

int main(int argc, char** argv) {
    for (const char* path : std::span(argv, static_cast<size_t>(argc)).subspan(1)) {
        const auto bytes = mqdump::try_read_file(path);
        if (!bytes)
            return 2;
        LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes->data()), bytes->size());
    }
}
