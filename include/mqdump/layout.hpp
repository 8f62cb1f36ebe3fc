#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace mqdump {

enum class Field {
#define NUMBER(part, name, recipe) name,
#define ROOT NUMBER
#include "mqdump/fields.def"
#undef NUMBER
#undef ROOT
};

struct FieldInfo {
    Field field;
    std::string_view part;
    std::string_view name;
    std::string_view recipe;
    bool is_root;
};

inline constexpr FieldInfo all_fields[] = {
#define NUMBER(part, name, recipe) {Field::name, #part, #name, recipe, false},
#define ROOT(part, name, recipe) {Field::name, #part, #name, recipe, true},
#include "mqdump/fields.def"
#undef NUMBER
#undef ROOT
};

/// Roots count from this function. Every MPICH exports it, and no tool interposes it.
inline constexpr const char* anchor_function = "PMPI_Get_library_version";

/// Thrown on use of a number that the layout lacks.
struct MissingField {
    Field field;
};

/// The offsets, sizes and roots of one library. Any of them may be absent.
class Layout {
public:
    template <class... Fields>
    bool has(Fields... fields) const {
        return (find(fields).has_value() && ...);
    }
    const std::optional<int64_t>& find(Field field) const { return values_[static_cast<size_t>(field)]; }
    void set(Field field, std::optional<int64_t> value) { values_[static_cast<size_t>(field)] = value; }

    int64_t operator[](Field field) const {
        if (const auto& value = find(field))
            return *value;
        throw MissingField{field};
    }

    /// Takes from `other` what this layout lacks.
    void fill_from(const Layout& other) {
        for (const FieldInfo& info : all_fields)
            if (!has(info.field))
                set(info.field, other.find(info.field));
    }

    /// Returns whether there was anything to drop.
    bool drop_part(std::string_view part) {
        bool dropped = false;
        for (const FieldInfo& info : all_fields)
            if (info.part == part && has(info.field)) {
                set(info.field, std::nullopt);
                dropped = true;
            }
        return dropped;
    }

private:
    std::array<std::optional<int64_t>, std::size(all_fields)> values_;
};

}  // namespace mqdump
