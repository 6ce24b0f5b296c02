// One pass of a forward 2-D FFT of an N×N complex matrix: transforms of LENGTH points, LANES of them a
// work-group. Each thread keeps POINTS points in registers, and the Stockham stages of radix POINTS
// exchange them through local memory, in PARTS slices of each number where it does not hold them whole.
//
// A column transform too long for one group is split as N = FIRST × SECOND. Its first step takes rows
// i·SECOND + j over i and leaves output k, twiddled, in row j·FIRST + k; the second then works in place.
// PASS is ROWS, SPLIT (that first step) or COLUMNS. A ROWS pass does a first step of FOLD rows as it loads.

#define ROWS 0
#define SPLIT 1
#define COLUMNS 2
#define THREADS (LENGTH / POINTS)
#define UNROLLED _Pragma("unroll") for

typedef real2 number;
// Numbers are sliced as integers; NVIDIA's compiler moves a double out of its registers to write half of it.
#define SLICE(bits, part) ((WORD *)&(bits))[part]

#if FP64
#define LITERAL(x) x
typedef uint4 number_bits;
#define as_bits as_uint4
#define as_number as_double2
#else
#define LITERAL(x) x##f
typedef uint2 number_bits;
#define as_bits as_uint2
#define as_number as_float2
#endif

INLINE number times(number a, number b) {
    return (number)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// cos(2πk/32) for k from 0 to 8.
INLINE real cosine(int k) {
    return k == 0   ? LITERAL(1.0)
           : k == 1 ? LITERAL(0.98078528040323044913)
           : k == 2 ? LITERAL(0.92387953251128675613)
           : k == 3 ? LITERAL(0.83146961230254523708)
           : k == 4 ? LITERAL(0.70710678118654752440)
           : k == 5 ? LITERAL(0.55557023301960222474)
           : k == 6 ? LITERAL(0.38268343236508977173)
           : k == 7 ? LITERAL(0.19509032201612826785)
                    : LITERAL(0.0);
}

// a·exp(-2πik/32) for k below 16. Unrolling makes k a constant.
INLINE number turn(number a, int k) {
    if (k >= 8) a = (number)(a.y, -a.x);
    k %= 8;
    return k == 0 ? a : times(a, (number)(cosine(k), -cosine(8 - k)));
}

INLINE int reversed(int r, int radix) {
    return ((r & 1) << 4 | (r & 2) << 2 | (r & 4) | (r & 8) >> 2 | (r & 16) >> 4) / (32 / radix);
}

// Padding after every POINTS slots keeps the strided stores off each other's banks.
#define PADDED(position) ((position) + PAD * ((position) / POINTS))
#if PASS == ROWS
#define SLOT(position) (lane * PADDED(LENGTH) + PADDED(position))
#define SLOT_STEP 1
#else
#define SLOT(position) (PADDED(position) * LANES + lane)
#define SLOT_STEP LANES
#endif

// Before each stage, v[e] is point t + e·THREADS, and transforms of DONE points are complete.
#define DONE(stage) (1 << (stage) * LOG_POINTS)
#define RADIX(stage) ((stage) == STAGES - 1 ? LENGTH / DONE(stage) : POINTS)

INLINE number twiddle_of(__global const number *roots, const uint t, const int stage, const int e) {
    const int butterflies = POINTS / RADIX(stage);
    return roots[(t + e % butterflies * THREADS) % DONE(stage) * (e / butterflies) * (N / (DONE(stage) * RADIX(stage)))];
}

// With `restrict` on the roots, the compiler would sink their early loads back behind the barriers.
__kernel void fft(__global const number *in, __global number *out, __global const number *roots) {
    __local WORD exchange[PADDED(LENGTH) * LANES];
    const uint id = get_local_id(0), group = get_group_id(0);
    number v[POINTS];

#if PASS == ROWS
    const uint lane = id / THREADS, t = id % THREADS, row = group * LANES + lane;
    in += (size_t)(row / FOLD) * N + t;
    out += (size_t)row * N + t;
    const size_t out_step = THREADS;
    UNROLLED (int e = 0; e < POINTS; e++) v[e] = in[e * THREADS];
#if FOLD > 1
    // The FOLD groups that need the same rows run together, so the cache serves all but one of them.
    UNROLLED (int i = 1; i < FOLD; i++) {
        const number weight = roots[i * (row % FOLD) % FOLD * (N / FOLD)];
        UNROLLED (int e = 0; e < POINTS; e++) v[e] += times(in[(size_t)i * (N / FOLD) * N + e * THREADS], weight);
    }
    const number twiddle = roots[row / FOLD * (row % FOLD)];
    UNROLLED (int e = 0; e < POINTS; e++) v[e] = times(v[e], twiddle);
#endif
#else
    const uint lane = id % LANES, t = id / LANES;
    const uint column = group % (N / LANES) * LANES + lane, j = group / (N / LANES);
    const size_t in_step = (size_t)THREADS * (N / LENGTH) * N;
    in += (size_t)(t * (N / LENGTH) + j) * N + column;
    out += (size_t)(PASS == SPLIT ? j * LENGTH + t : t * (N / LENGTH) + j) * N + column;
    const size_t out_step = PASS == SPLIT ? (size_t)THREADS * N : in_step;
    UNROLLED (int e = 0; e < POINTS; e++) v[e] = in[e * in_step];
#endif

#if EARLY_TWIDDLES
    // Where registers allow, fetched with the points, so that no stage waits for memory. Unused ones cost nothing.
    number twiddles[STAGES][POINTS];
    UNROLLED (int stage = 1; stage < STAGES; stage++)
        UNROLLED (int e = 0; e < POINTS; e++) twiddles[stage][e] = twiddle_of(roots, t, stage, e);
#define TWIDDLE(stage, e) twiddles[stage][e]
#else
#define TWIDDLE(stage, e) twiddle_of(roots, t, stage, e)
#endif

    UNROLLED (int stage = 0; stage < STAGES; stage++) {
        const int done = DONE(stage), radix = RADIX(stage), butterflies = POINTS / radix;

        if (stage > 0) {
            number w[POINTS];
            UNROLLED (int e = 0; e < POINTS; e++) {
                const int b = e % butterflies, r = e / butterflies;
                const int high = r >= 16 ? 16 : r >= 8 ? 8 : r >= 4 ? 4 : r >= 2 ? 2 : 1;
                if (r == 0) continue;
                // Products of a few tabulated powers cost less than scattered loads of them all.
                if (r == 1 || r == 4 || r == 16)
                    w[e] = TWIDDLE(stage, e);
                else if (r == high)
                    w[e] = times(w[b + r / 2 * butterflies], w[b + r / 2 * butterflies]);
                else
                    w[e] = times(w[b + high * butterflies], w[e - high * butterflies]);
                v[e] = times(v[e], w[e]);
            }
        }

        UNROLLED (int level = LOG_POINTS - 1; level >= 0; level--) {
            const int span = 1 << level;
            UNROLLED (int e = 0; e < POINTS; e++) {
                if (span < butterflies || (e & span)) continue;
                const number difference = v[e] - v[e | span];
                v[e] += v[e | span];
                v[e | span] = turn(difference, e % span / butterflies * butterflies * 16 / span);
            }
        }

        number_bits x[POINTS];
        UNROLLED (int e = 0; e < POINTS; e++)
            x[e] = as_bits(v[e % butterflies + reversed(e / butterflies, radix) * butterflies]);

        if (stage < STAGES - 1) {
            const uint to = SLOT(t / done * done * POINTS + t % done), from = SLOT(t);
            UNROLLED (int part = 0; part < PARTS; part++) {
                if (stage > 0 || part > 0) barrier(CLK_LOCAL_MEM_FENCE);
                UNROLLED (int e = 0; e < POINTS; e++) exchange[to + PADDED(e * done) * SLOT_STEP] = SLICE(x[e], part);
                barrier(CLK_LOCAL_MEM_FENCE);
                UNROLLED (int e = 0; e < POINTS; e++) SLICE(x[e], part) = exchange[from + PADDED(e * THREADS) * SLOT_STEP];
            }
        }
        UNROLLED (int e = 0; e < POINTS; e++) v[e] = as_number(x[e]);
    }

    UNROLLED (int e = 0; e < POINTS; e++) {
#if PASS == SPLIT
        v[e] = times(v[e], roots[j * (t + e * THREADS)]);
#endif
        out[e * out_step] = v[e];
    }
}
