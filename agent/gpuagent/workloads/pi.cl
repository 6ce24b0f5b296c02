// Counts the points of a square that fall inside its inscribed circle. Each thread draws one stream of STREAM
// points from RomuTrio32 (Overton, 2020), seeded with Philox4x32-10 (Salmon and others, 2011) of the stream's
// number. The explicit fma rounds alike everywhere, so the count depends on the seed and N alone.

// Pairs of points a turn of the loop; longer loops are slower on an H100.
#define BATCH (FP64 ? 32 : 64)

typedef struct { uint x, y, z; } generator;

INLINE void begin(generator *g, const uint seed, const uint stream) {
    uint c0 = stream, c1 = 0, c2 = 0, c3 = 0;
#pragma unroll
    for (uint turn = 0; turn < 10; turn++) {
        const ulong p0 = (ulong)c0 * 0xd2511f53u, p1 = (ulong)c2 * 0xcd9e8d57u;
        c0 = (uint)(p1 >> 32) ^ c1 ^ (seed + turn * 0x9e3779b9u);
        c2 = (uint)(p0 >> 32) ^ c3 ^ (turn * 0xbb67ae85u);
        c1 = (uint)p1;
        c3 = (uint)p0;
    }
    // The state must not be all zero.
    g->x = c0, g->y = c1, g->z = c2 | 1;
}

INLINE uint draw(generator *g) {
    const generator old = *g;
    g->x = old.z * 3323815723u;
    g->y = rotate(old.y - old.x, 6u);
    g->z = rotate(old.z - old.y, 22u);
    return old.x;
}

#if FP64
// 52 random bits become the mantissa of a number in [1, 2), which needs no conversion instruction.
INLINE double coordinate(const uint high, generator *g) {
    return as_double(upsample(high | 0x3ff00000u, draw(g))) - 1.5;
}

INLINE uint hit(const double x, const double y) {
    return (uint)(as_ulong(fma(y, y, fma(x, x, -0.25))) >> 32) >> 31;
}

INLINE uint hits_in(const uint score) { return score; }

// Three draws give four high parts of 20 random bits: the last is made of the low bits that two others leave.
INLINE uint score_pair(generator *g, const bool both) {
    const uint a = draw(g), b = draw(g), c = draw(g);
    const double x = coordinate(a >> 12, g), y = coordinate(b >> 12, g);
    const double u = coordinate(c >> 12, g), v = coordinate((a * 4096 + b) & 0xfffff, g);
    return hit(x, y) + (both ? hit(u, v) : 0);
}
#else
// Coordinates stay whole numbers, in a circle of radius 2³¹, so clamping gives exactly 0 or 1, and comes free
// with the fma. A hit is scored as the bits of 1.0f, 127·2²³, which lets one instruction add two scores.
INLINE uint hit(const int across, const int up) {
    const float x = across, y = up;
    return as_uint(clamped_remainder(y, y, fma(-x, x, 4611686018427387904.0f)));
}

// Right for up to 511 hits, since 383·127 is 1 modulo 512.
INLINE uint hits_in(const uint score) { return (score >> 23) * 383 & 511; }

// Three draws give four coordinates of 24 random bits: the last is made of the others' low bytes.
INLINE uint score_pair(generator *g, const bool both) {
    const uint a = draw(g), b = draw(g), c = draw(g);
    return hit(a, b) + (both ? hit(c, ((a * 256 + b) * 256 + c) * 256) : 0);
}
#endif

__kernel void count_hits(__global uint *counts, const ulong points, const uint seed, const uint first_group) {
    __local uint total;
    const uint group = first_group + get_group_id(0), stream = group * GROUP_SIZE + get_local_id(0);
    if (get_local_id(0) == 0) total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    generator g;
    begin(&g, seed, stream);
    uint hits = 0;
    const ulong first = (ulong)stream * STREAM;
    if (first + STREAM <= points) {
#pragma unroll 1
        for (int i = 0; i < STREAM; i += 2 * BATCH) {
            uint score = 0;
#pragma unroll
            for (int j = 0; j < BATCH; j++) score += score_pair(&g, true);
            hits += hits_in(score);
        }
    } else {
#pragma unroll 1
        for (ulong i = first; i < points; i += 2) hits += hits_in(score_pair(&g, i + 1 < points));
    }

    atomic_add(&total, hits);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) counts[group] = total;
}
