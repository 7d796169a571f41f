// Elements other than fp16 and fp32: integers in formulas, and the types of inputs and outputs.
#pragma once

#include "tiles/parts/device/tables.h"
#include "tiles/parts/device/turing.cuh"

// Codegen sets a bit for each Storage that the bundle has. The others compile to nothing.
#ifndef WEFT_STORAGES
#define WEFT_STORAGES ~0u
#endif

constexpr bool HAS_OTHER_TYPES = WEFT_STORAGES >> STORAGE_I32 != 0;

constexpr bool HAS_BYTES = WEFT_STORAGES >> STORAGE_QUANTIZED & 1;
constexpr bool HAS_BYTE_VECTORS = HAS_BYTES || WEFT_STORAGES >> STORAGE_I8 & 1;

DEVICE int storage_of(const DeviceAccess &access) {
    return (HAS_BYTE_VECTORS ? access.flags & (ACCESS_IS_BYTE_VECTOR - 1) : access.flags) >>
           ACCESS_STORAGE_SHIFT;
}

DEVICE int zero_point_of(const DeviceAccess &access) {
    return access.flags >> ACCESS_ZERO_POINT_SHIFT;
}

DEVICE bool is_stored_as(const DeviceAccess &access, int storage) {
    return WEFT_STORAGES >> storage & 1 && storage_of(access) == storage;
}

DEVICE bool holds_integers(const DeviceAccess &access) {
    return is_stored_as(access, STORAGE_I32) || is_stored_as(access, STORAGE_I32_IN_64) ||
           is_stored_as(access, STORAGE_I64) || is_stored_as(access, STORAGE_U64);
}

typedef long long Integer;
typedef unsigned long long Bits; // of an Integer, for arithmetic that wraps

constexpr int LARGEST_LANE = 0x7fffffff, SMALLEST_LANE = -LARGEST_LANE - 1;

template <class Lane> DEVICE Lane pack_integer(Integer value) {
    if constexpr (sizeof(Lane) == sizeof(Integer))
        return __longlong_as_double(value);
    else
        return __int_as_float(int(value));
}

DEVICE Integer unpack_integer(float lane) {
    return __float_as_int(lane);
}

DEVICE Integer unpack_integer(double lane) {
    return __double_as_longlong(lane);
}

// ONNX leaves a NaN's integer open. It is 0 here, as on the CPU.
DEVICE Integer to_integer(float value) {
    return value == value ? __float2ll_rz(value) : 0;
}

DEVICE Integer to_integer(double value) {
    return value == value ? __double2ll_rz(value) : 0;
}

template <class Real> DEVICE Integer to_unsigned(Real value) {
    return value >= Real(1ull << 63) ? Integer(Bits(value)) : to_integer(value);
}

DEVICE float round_to_half(float value) {
    return unpack_halves(pack_halves(value, 0.0f)).x;
}

DEVICE float round_to_bfloat(float value) {
    const unsigned bits = __float_as_uint(value);
    return __uint_as_float(value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 << 16
                                          : 0x7fc00000);
}

// Adding this to a small number rounds it, and leaves the integer in the sum's low bits. That takes
// an adder, where a conversion would wait for the SM's few special units.
constexpr float ROUNDER = 0x1.8p23f;

DEVICE float clamp_to(float value, float low, float high) {
    return fminf(fmaxf(value, low), high);
}

DEVICE float saturate(float value, float low, float high) {
    return clamp_to(value, low, high) + ROUNDER - ROUNDER;
}

DEVICE double max_or_nan(double a, double b) {
    return a > b || a != a ? a : b;
}

DEVICE double min_or_nan(double a, double b) {
    return a < b || a != a ? a : b;
}

DEVICE Integer shift_left(Integer a, Integer count) {
    return Bits(count) < 64 ? Bits(a) << count : 0;
}

DEVICE Integer shift_right(Integer a, Integer count) {
    return a >> (Bits(count) < 64 ? count : 63);
}

DEVICE Integer integer_quotient(Integer a, Integer b) {
    return b == 0 ? 0 : b == -1 ? Integer(-Bits(a)) : a / b;
}

DEVICE Bits unsigned_quotient(Bits a, Bits b) {
    return b == 0 ? 0 : a / b;
}

DEVICE Integer integer_power(Integer base, Integer exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    Bits power = 1, square = base;
#pragma unroll 1
    for (Bits bits = exponent; bits; bits >>= 1, square *= square)
        power *= bits & 1 ? square : 1;
    return power;
}

DEVICE unsigned load_1(Address from) {
    unsigned v;
    asm volatile("ld.global.u8 %0, [%1];" : "=r"(v) : "l"(from));
    return v;
}

DEVICE Integer load_8(Address from) {
    Integer v;
    asm volatile("ld.global.u64 %0, [%1];" : "=l"(v) : "l"(from));
    return v;
}

DEVICE void store_1(Address to, unsigned v) {
    asm volatile("st.global.u8 [%0], %1;" ::"l"(to), "r"(v));
}

DEVICE void store_8(Address to, Integer v) {
    asm volatile("st.global.u64 [%0], %1;" ::"l"(to), "l"(v));
}

// An index that is out of range stays so.
DEVICE float narrow_index(Integer index) {
    return pack_integer<float>(index == int(index) ? index : LARGEST_LANE);
}

DEVICE float load_as(const DeviceAccess &access, int storage, Address from) {
    switch (storage) {
    case STORAGE_F16: return unpack_halves(load_2(from)).x;
    case STORAGE_I64: return narrow_index(load_8(from));
    case STORAGE_BF16: return __uint_as_float(load_2(from) << 16);
    case STORAGE_I16: return float(short(load_2(from)));
    case STORAGE_U16: return float(load_2(from));
    case STORAGE_I8: return float(int(load_1(from) ^ 0x80) - zero_point_of(access));
    case STORAGE_U8: return float(load_1(from));
    case STORAGE_QUANTIZED: return float(int(load_1(from)) - zero_point_of(access));
    default: return __uint_as_float(load_4(from));
    }
}

DEVICE void store_as(const DeviceAccess &access, int storage, Address to, float lane) {
    const unsigned bits = __float_as_uint(lane);
    switch (storage) {
    case STORAGE_F16: return store_2(to, pack_halves(lane, 0.0f));
    case STORAGE_I32_IN_64: return store_8(to, unpack_integer(lane));
    case STORAGE_BF16: return store_2(to, __float_as_uint(round_to_bfloat(lane)) >> 16);
    case STORAGE_I16:
    case STORAGE_U16: return store_2(to, int(lane));
    case STORAGE_U8: return store_1(to, int(lane));
    case STORAGE_I8:
        return store_1(to, (__float_as_uint(lane + ROUNDER) + zero_point_of(access)) ^ 0x80);
    case STORAGE_QUANTIZED:
        return store_1(to, __float_as_uint(lane + ROUNDER) + zero_point_of(access));
    default: return store_4(to, bits);
    }
}

// Calls visit(storage) with a constant, so that a loop inside it has no branch.
template <class Visit> DEVICE void with_storage(const DeviceAccess &access, Visit visit) {
#pragma unroll
    for (int storage = STORAGE_I32_IN_64; storage <= STORAGE_I64; storage++) {
        if (is_stored_as(access, storage))
            return visit(storage);
    }
    if (access.flags & ACCESS_IS_F32)
        visit(STORAGE_F32);
    else
        visit(STORAGE_F16);
}

DEVICE float load_element(const DeviceAccess &access, Address from) {
    float lane;
    with_storage(access, [&](int storage) { lane = load_as(access, storage, from); });
    return lane;
}

// The flags that say whether whole vectors can move, which they can for fp16 and 32-bit elements.
DEVICE int vector_flags(const DeviceAccess &access) {
    return HAS_OTHER_TYPES ? access.flags & (ACCESS_IS_VECTOR | ACCESS_IS_F32) : access.flags;
}
