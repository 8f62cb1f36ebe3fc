// Records as plain bytes, in the order of their members_of(). Only the same release unpacks them.
#pragma once

#include <bit>
#include <functional>

#include "records/record_json.hpp"

namespace mqdump {

static_assert(std::endian::native == std::endian::little, "hosts of one job must agree on it");

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::same_as<T, mqdump_run>;

class Packer {
public:
    void operator()(const auto&... values) { (put(values), ...); }

    std::string bytes;

private:
    template <class T>
    void put(const T& value) {
        if constexpr (Plain<T>) {
            bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
        } else if constexpr (requires { members_of(value); }) {
            std::apply(std::ref(*this), members_of(value));
        } else if constexpr (requires { std::tuple_size<T>::value; }) {
            std::apply(std::ref(*this), value);
        } else {
            put(static_cast<uint32_t>(value.size()));
            for (const auto& each : value)
                put(each);
        }
    }
    template <class T>
    void put(const std::optional<T>& value) {
        value ? (*this)(true, *value) : put(false);
    }
    void put(Name name) { put(name.text()); }
    void put(const Group& group) { put(group.runs()); }
    void put(const std::shared_ptr<const Record>& record) { record ? (*this)(true, *record) : put(false); }
};

/// Throws Error.
class Unpacker {
public:
    explicit Unpacker(std::string_view bytes) : bytes_(bytes) {}

    void operator()(auto&... values) { (get(values), ...); }

    template <class T>
    T take() {
        T value{};
        get(value);
        return value;
    }

private:
    /// Of elements, each of which takes at least a byte.
    size_t take_count() {
        const auto count = take<uint32_t>();
        require(count <= bytes_.size());
        return count;
    }
    std::string_view take_bytes(size_t count) {
        require(count <= bytes_.size());
        return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
    }
    static void require(bool holds) {
        if (!holds)
            throw Error("its answer is garbled");
    }

    template <class T>
    void get(T& value) {
        if constexpr (Plain<T>)
            take_bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
        else if constexpr (requires { members_of(value); })
            std::apply(std::ref(*this), members_of(value));
        else
            std::apply(std::ref(*this), value);
    }
    template <class T>
    void get(std::vector<T>& values) {
        values.resize(take_count());
        for (T& each : values)
            get(each);
    }
    template <class Key, class Value>
    void get(std::map<Key, Value>& values) {
        for (size_t left = take_count(); left > 0; --left)
            values.insert(take<std::pair<Key, Value>>());
    }
    template <class T>
    void get(std::optional<T>& value) {
        if (take<bool>())
            value = take<T>();
    }
    void get(std::string& text) { text = take_bytes(take_count()); }
    void get(Name& name) { name = take_bytes(take_count()); }
    void get(Group& group) { group = Group(take<std::vector<mqdump_run>>()); }
    void get(std::shared_ptr<const Record>& record) {
        record = take<bool>() ? std::make_shared<const Record>(take<Record>()) : nullptr;
        require(!record || record->is_plausible());
    }

    std::string_view bytes_;
};

}  // namespace mqdump
