// The input is a release of Python and an offset, then a table of lines, and after a zero byte the source.

#include "fuzz/fuzz.hpp"
#include "stack/python/locations.hpp"

using namespace mqdump;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size < 6)
        return 0;
    const std::string_view rest(reinterpret_cast<const char*>(data) + 6, size - 6);
    const std::string_view source = rest.substr(rest.rfind('\0') + 1);
    const python::Location given{data[2], data[3] % 2 == 0
                                              ? std::optional<python::Location::Span>({data[3] / 2, data[4], data[5]})
                                              : std::nullopt};
    const auto found = python::locate(9 + data[0] % 7, rest, data[2] == UINT8_MAX ? INT32_MAX : data[2], data[1]);
    for (const python::Location& location : {given, found.value_or(given)}) {
        python::written_call(source, location);
        python::is_with_statement(source, location.line);
    }
    return 0;
}
