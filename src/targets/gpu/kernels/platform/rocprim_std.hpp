#pragma once

// The part of the standard library that rocPRIM's block algorithms name.
namespace rocprim {

using size_t = decltype(sizeof(0));
using uint8_t = dgk::u8;
using uint16_t = dgk::u16;
using uint32_t = dgk::u32;
using uint64_t = dgk::u64;
using uintptr_t = dgk::u64;

namespace std {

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
template <class T> struct is_fundamental : integral_constant<bool, !__is_class(T) && !__is_union(T)> {};
template <class T> struct is_integral : integral_constant<bool, T(1) / 2 == 0> {};
template <class T> struct is_unsigned : integral_constant<bool, T(0) < T(-1)> {};

template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> constexpr typename remove_reference<T>::type&& move(T&& value) {
  return static_cast<typename remove_reference<T>::type&&>(value);
}

// These appear only in templates that are never instantiated.
template <class...> struct add_const;
template <class...> struct add_cv;
template <class...> struct add_volatile;
template <class...> struct is_arithmetic;
template <class...> struct is_assignable;
template <class...> struct is_constructible;
template <class...> struct is_copy_constructible;
template <class...> struct is_default_constructible;
template <class...> struct is_empty;
template <class...> struct is_floating_point;
template <class...> struct is_lvalue_reference;
template <class...> struct is_reference;
template <class...> struct is_scalar;
template <class...> struct is_signed;
template <class...> struct reference_wrapper;
// clang-format on

}  // namespace std
}  // namespace rocprim
