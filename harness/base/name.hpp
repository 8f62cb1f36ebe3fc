// A text that a great many records repeat, such as the name of a datatype.
#pragma once

#include <string>

namespace mqdump {

/// Each different one is kept once, until the program ends.
class Name {
public:
    Name() = default;
    Name(std::string_view text);
    Name(const char* text) : text_(text != nullptr ? Name(std::string_view(text)).text_ : nullptr) {}

    bool empty() const { return text_ == nullptr; }
    std::string_view text() const { return empty() ? std::string_view() : *text_; }
    bool operator==(const Name&) const = default;

private:
    const std::string* text_ = nullptr;
};

}  // namespace mqdump
