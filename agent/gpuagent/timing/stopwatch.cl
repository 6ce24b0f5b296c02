// Overwrites a buffer, which pushes everything else out of the caches.
__kernel void evict(__global uint4 *scratch) {
    uint4 zeros;
    zeros.x = zeros.y = zeros.z = zeros.w = 0;
    scratch[get_global_id(0)] = zeros;
}

// Sets every bit: not a number in either precision, and no plausible count.
__kernel void poison(__global uchar *bytes, const ulong count) {
    const size_t id = get_global_id(0);
    if (4 * id + 4 <= count)
        ((__global uint *)bytes)[id] = 0xffffffffu;
    else
        for (size_t i = 4 * id; i < count; i++) bytes[i] = 0xff;
}

// Keeps the queue waiting for a bounded time. Unlike a wait for the host, it cannot deadlock.
__kernel void hold(__global uint *scratch, const uint turns) {
    uint x = turns;
    for (uint i = 0; i < turns; i++) x = (x ^ x >> 7) * 1664525u + i;
    scratch[0] = x;
}
