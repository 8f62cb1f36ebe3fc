#pragma once

#include <string>
#include <vector>

namespace mqdump {

using Row = std::vector<std::string>;

/// Aligned columns. The first row is the heading, and a column that is empty below it is left out.
std::string render_table(const std::vector<Row>& rows, bool coloured);

enum class Colour { bold, red, yellow, green };
std::string paint(std::string_view text, Colour colour, bool coloured);

}  // namespace mqdump
