#pragma once

// The part of the standard library that rocPRIM's block algorithms name.
namespace rocprim {

using size_t = decltype(sizeof(0));
using int8_t = dgk::i8;
using int16_t = dgk::i16;
using int32_t = dgk::i32;
using int64_t = dgk::i64;
using uint8_t = dgk::u8;
using uint16_t = dgk::u16;
using uint32_t = dgk::u32;
using uint64_t = dgk::u64;
using uintptr_t = dgk::u64;

namespace std {

using rocprim::size_t;

template <class T>
struct Is {
  using type = T;
};

template <class T, T Value>
struct integral_constant : Is<integral_constant<T, Value>> {
  static constexpr T value = Value;
};
using true_type = integral_constant<bool, true>;
using false_type = integral_constant<bool, false>;

// clang-format off
template <bool Holds, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> : Is<T> {};
template <bool Holds, class T = void> using enable_if_t = typename enable_if<Holds, T>::type;
template <bool Holds, class Then, class Else> struct conditional : Is<Else> {};
template <class Then, class Else> struct conditional<true, Then, Else> : Is<Then> {};
template <class T> using add_const_t = const T;
template <class T> struct remove_reference : Is<T> {};
template <class T> struct remove_reference<T&> : Is<T> {};
template <class T> struct remove_reference<T&&> : Is<T> {};
template <class T> struct remove_cv : Is<dgk::platform::Plain<T>> {};
template <class T> struct decay : remove_cv<typename remove_reference<T>::type> {};
template <class A, class B> struct is_same : integral_constant<bool, __is_same(A, B)> {};
template <class T> struct is_trivially_copyable : integral_constant<bool, __is_trivially_copyable(T)> {};
template <bool Holds, class Then, class Else> using conditional_t = typename conditional<Holds, Then, Else>::type;
template <class T> using remove_reference_t = typename remove_reference<T>::type;
template <class T> using remove_cv_t = typename remove_cv<T>::type;
template <class T> using decay_t = typename decay<T>::type;
template <class A, class B> constexpr bool is_same_v = __is_same(A, B);
template <class T> T&& declval();
template <class T> constexpr T&& forward(remove_reference_t<T>& value) { return static_cast<T&&>(value); }
template <class T> struct remove_pointer : Is<T> {};
template <class T> struct remove_pointer<T*> : Is<T> {};
template <class T> using remove_pointer_t = typename remove_pointer<T>::type;

template <class T, class... Types>
using IsOneOf = integral_constant<bool, (__is_same(remove_cv_t<T>, Types) || ...)>;
template <class T> struct is_floating_point : IsOneOf<T, float, double> {};
template <class T> struct is_unsigned
    : IsOneOf<T, bool, uint8_t, uint16_t, uint32_t, unsigned long, uint64_t, unsigned __int128> {};
template <class T> struct is_signed
    : IsOneOf<T, char, int8_t, int16_t, int32_t, long, int64_t, __int128, float, double> {};
template <class T> struct is_arithmetic : integral_constant<bool, is_signed<T>::value || is_unsigned<T>::value> {};
template <class T> struct is_integral
    : integral_constant<bool, is_arithmetic<T>::value && !is_floating_point<T>::value> {};
template <class T> struct is_fundamental : is_arithmetic<T> {};
template <class T> struct is_pointer : integral_constant<bool, !__is_same(T, remove_pointer_t<T>)> {};
template <class T> struct is_scalar : integral_constant<bool, is_arithmetic<T>::value || is_pointer<T>::value> {};

// Of integers.
template <class T> struct numeric_limits {
  static constexpr int digits = 8 * sizeof(T) - is_signed<T>::value;
  static constexpr T max() { return ((T(1) << (digits - 1)) - 1) * 2 + 1; }
};
template <class T> using make_signed_t = conditional_t<sizeof(T) == 8, int64_t, int32_t>;
template <class T> struct make_unsigned : Is<decltype(dgk::platform::unsigned_of<sizeof(T)>())> {};

template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> constexpr typename remove_reference<T>::type&& move(T&& value) {
  return static_cast<typename remove_reference<T>::type&&>(value);
}

struct monostate {};

// These appear only in templates that are never instantiated.
template <class...> struct add_const;
template <class...> struct add_cv;
template <class...> struct add_volatile;
template <class...> struct is_assignable;
template <class...> struct is_constructible;
template <class...> struct is_copy_constructible;
template <class...> struct is_default_constructible;
template <class...> struct is_empty;
template <class...> struct is_lvalue_reference;
template <class...> struct is_reference;
template <class...> struct is_base_of;
template <class...> struct is_function;
template <class...> struct iterator_traits;
template <class...> struct reference_wrapper;
template <class...> struct tuple;
template <class...> struct variant;
template <size_t...> struct index_sequence;
template <size_t> struct make_index_sequence;
template <class...> struct index_sequence_for;
template <class...> extern const bool is_base_of_v;
template <class...> extern const bool is_convertible_v;
template <class...> extern const bool is_function_v;
// clang-format on

}  // namespace std
}  // namespace rocprim
