// Writes JSON, which is how the compile service gets its questions.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace rocm_ep {

class Json {
 public:
  template <std::integral Number>
  void add(Number number) {
    separate();
    text_ += std::to_string(number);
  }

  // Bytes that are not UTF-8 pass as they are.
  void add(std::string_view text) {
    constexpr char kDigits[] = "0123456789abcdef";
    separate();
    text_ += '"';
    for (const unsigned char byte : text) {
      if (byte < ' ' || byte == '"' || byte == '\\') {
        text_ += {'\\', 'u', '0', '0', kDigits[byte >> 4], kDigits[byte & 15]};
      } else {
        text_ += static_cast<char>(byte);
      }
    }
    text_ += '"';
  }

  void add_null() {
    separate();
    text_ += "null";
  }

  // Returns itself, for the value.
  Json& key(std::string_view name) {
    add(name);
    text_ += ':';
    return *this;
  }

  template <class Fill>
  void add_list(Fill fill) {
    enclose('[', fill, ']');
  }

  template <class Items, class AddItem>
  void add_each(const Items& items, AddItem add_item) {
    add_list([&] {
      for (const auto& item : items) add_item(item);
    });
  }

  template <class Fill>
  void add_object(Fill fill) {
    enclose('{', fill, '}');
  }

  const std::string& text() const { return text_; }

 private:
  void separate() {
    if (!text_.empty() && text_.back() != '[' && text_.back() != '{' && text_.back() != ':') text_ += ',';
  }

  template <class Fill>
  void enclose(char opening, Fill fill, char closing) {
    separate();
    text_ += opening;
    fill();
    text_ += closing;
  }

  std::string text_;
};

}  // namespace rocm_ep
